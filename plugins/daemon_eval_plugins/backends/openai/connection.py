"""Requests to one server: bounded, retried, and with the key kept out of every error."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from multiprocessing.pool import ThreadPool
from typing import Any, TypeVar

import openai
from pydantic import BaseModel

from daemon_eval import UserError, excerpt
from daemon_eval_plugins.backends.openai.replies import Card, Completion, Listing

Reply = TypeVar("Reply", bound=BaseModel)
_KEY = "DAEMON_EVAL_API_KEY"
_THIS_MACHINE = r"127\.0\.0\.1|localhost|\[::1\]"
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
    **dict.fromkeys((401, 403), f"Put its key in the variable {_KEY}."),
    **dict.fromkeys((301, 302, 307, 308, 404, 405), _ADDRESS_HINT),
    **dict.fromkeys((429, 500, 502, 503, 504), _LOAD_HINT),
}


def key_for(base_url: str) -> str:
    """For most people OPENAI_API_KEY is another service's key, so it never leaves the machine."""
    is_local = re.match(rf"https?://({_THIS_MACHINE})(:\d+)?(/|$)", base_url)
    usual = os.environ.get("OPENAI_API_KEY", "") if is_local else ""
    return os.environ.get(_KEY, usual).strip()


class Connection:
    def __init__(self, base_url: str, concurrency: int, retries: int, timeout: float) -> None:
        self._base_url, self._key = base_url, key_for(base_url)
        if not (self._key.isascii() and self._key.isprintable()):
            raise UserError(f"The key holds a character that no key has. Set {_KEY} again.")
        self._concurrency, self._retries, self._timeout = concurrency, retries, timeout

    def models(self) -> list[Card]:
        with self._client() as client:
            return self._read(partial(client.get, "/models", cast_to=object), Listing).data

    def complete(self, bodies: Sequence[Mapping[str, object]]) -> list[Completion]:
        """In order. A failure, or Ctrl-C, drops the other requests and waits for none of them."""

        def post(body: Mapping[str, object]) -> Completion:
            send = partial(client.post, "/completions", body=body, cast_to=object)
            return self._read(send, Completion)

        # No thread or socket outlasts the call, so a process may fork between two.
        threads = min(self._concurrency, len(bodies)) or 1
        with self._client() as client, ThreadPool(threads) as pool:
            return list(pool.imap(post, bodies))

    def error(self, problem: str) -> UserError:
        return UserError(f"The server at {self._base_url} {problem}")

    def quote(self, said: object) -> str:
        """Some servers repeat the key in their errors."""
        return excerpt(str(said).replace(self._key, "[key]") if self._key else str(said), 300)

    def _client(self) -> openai.OpenAI:
        is_encrypted = self._base_url.startswith("https:")
        return openai.OpenAI(
            base_url=self._base_url,
            api_key="unused",  # the client insists on one
            max_retries=self._retries,
            timeout=openai.Timeout(self._timeout, connect=_SECONDS_TO_CONNECT),
            # Only the address that was given may read the prompts. A proxy can read plain HTTP.
            http_client=openai.DefaultHttpxClient(
                follow_redirects=False,
                trust_env=is_encrypted,
                verify=is_encrypted,  # plain HTTP has no certificates, and they are slow to load
                event_hooks={"request": [self._set_headers]},
            ),
        )

    def _set_headers(self, request: Any) -> None:
        """The client adds facts about this machine, and credentials from OpenAI's variables."""
        for name in set(request.headers) - _HEADERS_SENT:
            del request.headers[name]
        if self._key:
            request.headers["Authorization"] = f"Bearer {self._key}"

    def _read(self, send: Callable[[], object], shape: type[Reply]) -> Reply:
        answer: object = "broken JSON"
        try:
            answer = send()
            return shape.model_validate(answer)
        except openai.APITimeoutError:
            problem = "did not answer in time. If it is up, lower concurrency= or raise timeout=."
        except openai.APIConnectionError as error:
            reason = self.quote(error.__cause__)
            problem = f"gave no answer: {reason}. Check that it is running, and check base_url."
        except openai.APIStatusError as error:
            said = error.body.get("message") if isinstance(error.body, dict) else None
            hint = _HINTS.get(error.status_code, "Its log may say more.")
            problem = f"answered {error.status_code}: {self.quote(said or error.message)}. {hint}"
        except ValueError:
            problem = f"gave no {shape.__name__.lower()}, but {self.quote(answer)}. {_ADDRESS_HINT}"
        # Out here, the error has no cause that holds the request and its headers.
        raise self.error(problem)
