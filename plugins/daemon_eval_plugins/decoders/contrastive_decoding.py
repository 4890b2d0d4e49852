"""Contrastive decoding (Li et al. 2022)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated

from annotated_types import Gt, Le

from daemon_eval import Context, Prompt, Register, Search, UserError, hookimpl
from daemon_eval_plugins.decoders.beam import Beam

if TYPE_CHECKING:
    from daemon_eval_plugins.decoders.beam_loop import Scorer


@dataclass(kw_only=True)
class ContrastiveDecoding(Beam):
    """Runs beam search on log p − log p_amateur, among plausible tokens (Li et al. 2022).

    Attributes:
        amateur: The id or folder of a smaller model with the same vocabulary.
        alpha: A token is plausible if its probability is at least this share of the highest.
        amateur_temperature: The temperature of the amateur's distribution.
        whole_prompt: Whether the amateur sees the whole prompt, and not just its last token.
    """

    amateur: str = "distilbert/distilgpt2"
    alpha: Annotated[float, Gt(0), Le(1)] = 0.1
    amateur_temperature: Annotated[float, Gt(0)] = 0.5
    whole_prompt: bool = False

    def check(self, context: Context) -> None:
        amateur = context.language_model(self.amateur)
        if not amateur.model.tokenizer.is_like(context.model.tokenizer):
            raise UserError(
                f"The amateur {self.amateur} has another vocabulary than {context.model.name}. "
                "Name a smaller model of the same family, as in contrastive-decoding:amateur=ID."
            )
        if amateur.model.revision == context.model.revision:
            raise UserError(
                f"The amateur {self.amateur} is the model itself. Name a smaller one of its "
                "family, as in contrastive-decoding:amateur=ID."
            )
        amateur.check_length([""], context.request)

    def depends_on(self, context: Context) -> Mapping[str, object]:
        return context.language_model(self.amateur).depends_on(context)

    def scorer(self, prompts: Sequence[Prompt], context: Context) -> Scorer:
        from daemon_eval_plugins.decoders.beam_loop import ContrastScorer

        request, seen = context.request, []
        for prompt in prompts:
            ids = context.model.tokenizer.encode_prompt(prompt.text, request)
            seen.append(replace(prompt, token_ids=ids if self.whole_prompt else ids[-1:]))
        amateur = Search(context.language_model(self.amateur), seen, request)
        return ContrastScorer(
            context.search(prompts), amateur, self.alpha, self.amateur_temperature
        )


@hookimpl
def register_decoders(register: Register) -> None:
    register("contrastive-decoding", ContrastiveDecoding)
