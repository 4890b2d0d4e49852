"""A backend's samples, checked, and drawn in pieces where they don't fit in memory at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from daemon_eval.backend import Continuation, Prompt, Request

if TYPE_CHECKING:
    from daemon_eval.context import Context


@dataclass(frozen=True)
class _Part(Request):
    """Some of a request's candidates, with the random streams that they have in the whole."""

    first: int = 0

    @classmethod
    def of(cls, request: Request, numbers: Sequence[int]) -> Request:
        if len(numbers) == request.count:
            return request
        return cls(**{**vars(request), "count": len(numbers)}, first=numbers[0])

    def stream(self, prompt: Prompt, candidate: int | str) -> int:
        is_numbered = isinstance(candidate, int)
        return super().stream(prompt, self.first + int(candidate) if is_numbered else candidate)


def draw(
    prompts: Sequence[Prompt], request: Request, context: "Context"
) -> list[list[Continuation]]:
    """The prompts are split first, and then one prompt's candidates."""
    backend, shape = context.backend, (request.count, request.max_new_tokens)

    def checked(some: Sequence[Prompt], part: Request) -> list[list[Continuation]]:
        with backend.blamed("to sample"):
            drawn = backend.sample(some, part)
        if [len(group) for group in drawn] != [part.count] * len(some):
            raise backend.fault(f"must return {part.count} continuations for each prompt.")
        return drawn

    def groups(some: Sequence[Prompt]) -> list[list[Continuation]]:
        def candidates(numbers: Sequence[int]) -> list[Continuation]:
            return checked(some, _Part.of(request, numbers))[0]

        if len(some) > 1:
            return checked(some, request)
        return [context.in_pieces(("candidates", shape), range(request.count), candidates)]

    return context.in_pieces(("prompts", shape), prompts, groups)
