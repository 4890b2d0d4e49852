"""Requests to a server are bounded and retried, and the key is kept out of every error."""

import os
import re
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from multiprocessing.pool import ThreadPool
from typing import Any

import openai
from pydantic import BaseModel

from daemon_eval import UserError, excerpt

Body = Mapping[str, Any]
_KEY_VARIABLE = "DAEMON_EVAL_API_KEY"
_TAKES_OPENAI_KEY = re.compile(
    r"(https?://(127\.0\.0\.1|localhost|\[::1\])(:\d+)?|https://api\.openai\.com)(/|$)"
)
_HEADERS_SENT = {
    "host",
    "accept",
    "accept-encoding",
    "content-type",
    "content-length",
    "user-agent",
}
_SECONDS_TO_CONNECT = 10
_RETRIES_OF_A_GET = 5  # The first request is a GET, so a wrong address is soon reported.
_UNPARSED = "Failed to parse input"  # llama.cpp says this of a text with half a character in it.
_PACING = threading.Lock()
_ADDRESS_HINT = "Check base_url, which usually ends in /v1."
_LOAD_HINT = "If it is overloaded, lower concurrency= or raise retries=."
_HINTS = {
    **dict.fromkeys((401, 403), f"Put its key in the variable {_KEY_VARIABLE}."),
    **dict.fromkeys((301, 302, 307, 308, 404, 405), _ADDRESS_HINT),
    **dict.fromkeys((429, 500, 502, 503, 504), _LOAD_HINT),
}


class ReplyError(UserError):
    """The server was reached, and answered with an error or with something else than was asked.

    Attributes:
        status: The HTTP status.
        said: The server's own message, without the key.
    """

    status = 200
    said = ""

    @property
    def is_refusal(self) -> bool:
        """Whether the server objects to what the request holds."""
        return self.status in (400, 422)


def api_key_for(base_url: str) -> str:
    """Return the key to send. OPENAI_API_KEY goes only to OpenAI, or to this machine."""
    fallback = os.environ.get("OPENAI_API_KEY", "") if _TAKES_OPENAI_KEY.match(base_url) else ""
    return os.environ.get(_KEY_VARIABLE, fallback).strip()


def _spare_futile_retries(response: Any) -> None:
    """Tell the client not to retry a failure that the same seed would only repeat."""
    if response.status_code == 500 and _UNPARSED.encode() in response.read():
        response.headers["x-should-retry"] = "false"


class Connection:
    def __init__(
        self, base_url: str, concurrency: int, retries: int, timeout: float, interval: float = 0
    ) -> None:
        """`interval` is the least number of seconds between the starts of two requests."""
        self._base_url, self._key = base_url, api_key_for(base_url)
        if not (self._key.isascii() and self._key.isprintable()):
            raise UserError(
                f"The key holds a character that no key has. Set {_KEY_VARIABLE} again."
            )
        self.root = base_url.rstrip("/").removesuffix("/v1")  # A server's own routes start here.
        self._concurrency, self._retries, self._timeout = concurrency, retries, timeout
        self._interval, self._next_start = interval, 0.0

    def get[Reply: BaseModel](self, path: str, reply_type: type[Reply]) -> Reply:
        with self._client(min(self._retries, _RETRIES_OF_A_GET)) as client:
            return self._request(partial(client.get, path, cast_to=object), reply_type)

    def post[Reply: BaseModel](
        self,
        path: str,
        bodies: Sequence[Body],
        reply_type: type[Reply],
        if_unparsed: Callable[[Body], Reply] | None = None,
    ) -> list[Reply]:
        """Return the replies in order. A failure or Ctrl-C drops the other requests at once.

        `if_unparsed` gets a reply in another way, where the server cannot parse its own text.
        """

        def post(body: Body) -> Reply:
            send = partial(client.post, path, body=body, cast_to=object)
            try:
                return self._request(send, reply_type)
            except ReplyError as error:
                if if_unparsed and _UNPARSED in error.said:
                    return if_unparsed(body)
                raise

        # No thread or socket outlasts the call, so a process may fork between two.
        threads = min(self._concurrency, len(bodies)) or 1
        with self._client(self._retries) as client, ThreadPool(threads) as pool:
            return list(pool.imap(post, bodies))

    def error(self, problem: str) -> UserError:
        return UserError(f"The server at {self._base_url} {problem}")

    def too_long(self, limit: int, prompt: str, prompt_tokens: int, new_tokens: int) -> UserError:
        return self.error(
            f"has a context of {limit} tokens, but the prompt {excerpt(prompt)} takes "
            f"{prompt_tokens} and {new_tokens} more are needed. Lower --max-new-tokens, shorten "
            "the prompts, or start the server with a longer context."
        )

    def quote(self, message: object) -> str:
        """Shorten what the server said, and hide the key, which some servers repeat."""
        return excerpt(str(message).replace(self._key, "[key]") if self._key else str(message), 300)

    def _client(self, retries: int) -> openai.OpenAI:
        """The client retries with backoff, and waits for as long as a Retry-After header asks."""
        is_encrypted = self._base_url.startswith("https:")
        return openai.OpenAI(
            base_url=self._base_url,
            api_key="unused",  # The client insists on a key.
            max_retries=retries,
            timeout=openai.Timeout(self._timeout, connect=_SECONDS_TO_CONNECT),
            # Only the address that was given may read the prompts. A proxy can read plain HTTP.
            http_client=openai.DefaultHttpxClient(
                follow_redirects=False,
                trust_env=is_encrypted,
                verify=is_encrypted,  # Plain HTTP needs no certificates, which are slow to load.
                event_hooks={
                    "request": [self._set_headers, self._wait],
                    "response": [_spare_futile_retries],
                },
            ),
        )

    def _set_headers(self, request: Any) -> None:
        """Drop the client's headers about this machine, and its credentials for OpenAI."""
        for name in set(request.headers) - _HEADERS_SENT:
            del request.headers[name]
        if self._key:
            request.headers["Authorization"] = f"Bearer {self._key}"

    def _wait(self, _: object) -> None:
        """Keep requests `interval` apart. Retries count too, as they do against a rate limit."""
        with _PACING:
            now = time.monotonic()
            start = max(now, self._next_start)
            self._next_start = start + self._interval
        time.sleep(start - now)

    def _request[Reply: BaseModel](
        self, send: Callable[[], object], reply_type: type[Reply]
    ) -> Reply:
        answer: object = "broken JSON"
        try:
            answer = send()
            return reply_type.model_validate(answer)
        except openai.APITimeoutError:
            failure = self.error(
                "did not answer in time. If it is up, lower concurrency= or raise timeout=."
            )
        except openai.APIConnectionError as error:
            reason = self.quote(error.__cause__)
            failure = self.error(
                f"gave no answer: {reason}. Check that it is running, and check base_url."
            )
        except openai.APIStatusError as error:
            message = error.body.get("message") if isinstance(error.body, dict) else error.body
            status, said = error.status_code, self.quote(message or error.message)
            hint = _HINTS.get(status, "Its log may say more.")
            failure = ReplyError(str(self.error(f"answered {status}: {said}. {hint}")))
            failure.status, failure.said = status, said
        except ValueError:
            expected = re.sub(r"\B(?=[A-Z])", " ", reply_type.__name__).lower()
            problem = f"gave no {expected}, but {self.quote(answer)}. {_ADDRESS_HINT}"
            failure = ReplyError(str(self.error(problem)))
        # Out here, the error has no cause that holds the request and its headers.
        raise failure
