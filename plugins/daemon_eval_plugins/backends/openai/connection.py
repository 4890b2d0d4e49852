"""Requests to a server are bounded and retried, and the key is kept out of every error."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from multiprocessing.pool import ThreadPool
from typing import Any, TypeVar

import openai
from pydantic import BaseModel

from daemon_eval import UserError, excerpt
from daemon_eval_plugins.backends.openai.replies import Completion, Listing, ModelCard

Reply = TypeVar("Reply", bound=BaseModel)
_KEY_VARIABLE = "DAEMON_EVAL_API_KEY"
_LOOPBACK = r"127\.0\.0\.1|localhost|\[::1\]"
_HEADERS_SENT = {
    "host",
    "accept",
    "accept-encoding",
    "content-type",
    "content-length",
    "user-agent",
}
_SECONDS_TO_CONNECT = 10
_ADDRESS_HINT = "Check base_url, which usually ends in /v1."
_LOAD_HINT = "If it is overloaded, lower concurrency= or raise retries=."
_HINTS = {
    **dict.fromkeys((401, 403), f"Put its key in the variable {_KEY_VARIABLE}."),
    **dict.fromkeys((301, 302, 307, 308, 404, 405), _ADDRESS_HINT),
    **dict.fromkeys((429, 500, 502, 503, 504), _LOAD_HINT),
}


def api_key_for(base_url: str) -> str:
    """Return the key to send. OPENAI_API_KEY goes only to this machine, as it may be OpenAI's."""
    is_local = re.match(rf"https?://({_LOOPBACK})(:\d+)?(/|$)", base_url)
    fallback = os.environ.get("OPENAI_API_KEY", "") if is_local else ""
    return os.environ.get(_KEY_VARIABLE, fallback).strip()


class Connection:
    def __init__(self, base_url: str, concurrency: int, retries: int, timeout: float) -> None:
        self._base_url, self._key = base_url, api_key_for(base_url)
        if not (self._key.isascii() and self._key.isprintable()):
            raise UserError(
                f"The key holds a character that no key has. Set {_KEY_VARIABLE} again."
            )
        self._concurrency, self._retries, self._timeout = concurrency, retries, timeout

    def models(self) -> list[ModelCard]:
        with self._client() as client:
            return self._request(partial(client.get, "/models", cast_to=object), Listing).data

    def complete(self, bodies: Sequence[Mapping[str, object]]) -> list[Completion]:
        """Return the replies in order. A failure or Ctrl-C drops the other requests at once."""

        def post(body: Mapping[str, object]) -> Completion:
            send = partial(client.post, "/completions", body=body, cast_to=object)
            return self._request(send, Completion)

        # No thread or socket outlasts the call, so a process may fork between two.
        threads = min(self._concurrency, len(bodies)) or 1
        with self._client() as client, ThreadPool(threads) as pool:
            return list(pool.imap(post, bodies))

    def error(self, problem: str) -> UserError:
        return UserError(f"The server at {self._base_url} {problem}")

    def quote(self, message: object) -> str:
        """Shorten what the server said, and hide the key, which some servers repeat."""
        return excerpt(str(message).replace(self._key, "[key]") if self._key else str(message), 300)

    def _client(self) -> openai.OpenAI:
        is_encrypted = self._base_url.startswith("https:")
        return openai.OpenAI(
            base_url=self._base_url,
            api_key="unused",  # The client insists on a key.
            max_retries=self._retries,
            timeout=openai.Timeout(self._timeout, connect=_SECONDS_TO_CONNECT),
            # Only the address that was given may read the prompts. A proxy can read plain HTTP.
            http_client=openai.DefaultHttpxClient(
                follow_redirects=False,
                trust_env=is_encrypted,
                verify=is_encrypted,  # Plain HTTP needs no certificates, which are slow to load.
                event_hooks={"request": [self._set_headers]},
            ),
        )

    def _set_headers(self, request: Any) -> None:
        """Drop the client's headers about this machine, and its credentials for OpenAI."""
        for name in set(request.headers) - _HEADERS_SENT:
            del request.headers[name]
        if self._key:
            request.headers["Authorization"] = f"Bearer {self._key}"

    def _request(self, send: Callable[[], object], reply_type: type[Reply]) -> Reply:
        answer: object = "broken JSON"
        try:
            answer = send()
            return reply_type.model_validate(answer)
        except openai.APITimeoutError:
            problem = "did not answer in time. If it is up, lower concurrency= or raise timeout=."
        except openai.APIConnectionError as error:
            reason = self.quote(error.__cause__)
            problem = f"gave no answer: {reason}. Check that it is running, and check base_url."
        except openai.APIStatusError as error:
            message = error.body.get("message") if isinstance(error.body, dict) else None
            hint = _HINTS.get(error.status_code, "Its log may say more.")
            quoted = self.quote(message or error.message)
            problem = f"answered {error.status_code}: {quoted}. {hint}"
        except ValueError:
            expected = reply_type.__name__.lower()
            problem = f"gave no {expected}, but {self.quote(answer)}. {_ADDRESS_HINT}"
        # Out here, the error has no cause that holds the request and its headers.
        raise self.error(problem)
