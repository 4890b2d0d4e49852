"""Beam search, over the model's log-probabilities or any other score of the next token."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from annotated_types import Ge

from daemon_eval import (
    Ability,
    Context,
    Continuation,
    Decoder,
    Prompt,
    Register,
    SelfContained,
    hookimpl,
)

if TYPE_CHECKING:
    from daemon_eval_plugins.decoders.beam_loop import Scorer


@dataclass(kw_only=True)
class Beam(SelfContained, Decoder):
    """Runs beam search, as transformers does it.

    Attributes:
        beams: The number of texts that are kept at each step.
        length_penalty: A finished text's score is divided by its length to this power.
    """

    beams: Annotated[int, Ge(1)] = 5
    length_penalty: float = 1.0
    is_random = False

    @property
    def width(self) -> int:
        return self.beams

    def needs(self, context: Context) -> set[Ability]:
        return {"start"}

    def scorer(self, prompts: Sequence[Prompt], context: Context) -> Scorer:
        """Return the source of the next tokens' scores. A subclass may replace it."""
        from daemon_eval_plugins.decoders.beam_loop import Scorer

        return Scorer(context.search(prompts))

    def generate(self, prompts: Sequence[Prompt], context: Context) -> list[Continuation]:
        from daemon_eval_plugins.decoders.beam_loop import beam_search

        return beam_search(self.scorer(prompts, context), self.beams, self.length_penalty, context)


@hookimpl
def register_decoders(register: Register) -> None:
    register("beam", Beam)
