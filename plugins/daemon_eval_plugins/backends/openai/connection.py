"""Requests to one server: bounded, retried, and with the key kept out of every error."""

import os
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

import openai
from pydantic import BaseModel

from daemon_eval import UserError, excerpt
from daemon_eval_plugins.backends.openai.replies import Card, Completion, Listing

Reply = TypeVar("Reply", bound=BaseModel)
_KEY = "OPENAI_API_KEY"
_ADDRESS_HINT = "Check base_url, which usually ends in /v1."
_LOAD_HINT = "If it is overloaded, lower concurrency= or raise retries=."
_HINTS = {
    **dict.fromkeys((401, 403), f"Put its key in the variable {_KEY}."),
    **dict.fromkeys((301, 302, 307, 308, 404, 405), _ADDRESS_HINT),
    **dict.fromkeys((429, 500, 502, 503, 504), _LOAD_HINT),
}


class Connection:
    def __init__(self, base_url: str, concurrency: int, retries: int, timeout: float) -> None:
        self._base_url, self._key = base_url, os.environ.get(_KEY, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise UserError(f"{_KEY} holds a character that no key has. Set it again.")
        self._client = openai.OpenAI(
            base_url=base_url,
            api_key=self._key or "none",  # the client insists on one
            max_retries=retries,
            timeout=timeout,
            # Prompts go to the address that was given, and to no other.
            http_client=openai.DefaultHttpxClient(follow_redirects=False),
        )
        self._pool = ThreadPoolExecutor(concurrency)

    def models(self) -> list[Card]:
        return self._read(partial(self._client.get, "/models", cast_to=object), Listing).data

    def complete(self, bodies: Iterable[Mapping[str, object]]) -> list[Completion]:
        """In order. A failure cancels the requests that have not been sent."""

        def post(body: Mapping[str, object]) -> Completion:
            send = partial(self._client.post, "/completions", body=body, cast_to=object)
            return self._read(send, Completion)

        return list(self._pool.map(post, bodies))

    def error(self, problem: str) -> UserError:
        return UserError(f"The server at {self._base_url} {problem}")

    def quote(self, said: object) -> str:
        """Some servers repeat the key in their errors."""
        return excerpt(str(said).replace(self._key, "[key]") if self._key else str(said), 300)

    def _read(self, send: Callable[[], object], shape: type[Reply]) -> Reply:
        answer: object = "broken JSON"
        try:
            answer = send()
            return shape.model_validate(answer)
        except openai.APITimeoutError:
            problem = "did not answer in time. Lower concurrency=, or raise timeout=."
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
