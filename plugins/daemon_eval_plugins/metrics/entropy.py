"""Entropy measures how surprising a continuation is to a language model."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from daemon_eval import Backend, Context, Register, Text, TextMetric, UserError, hookimpl


@dataclass
class ExpEntropy(TextMetric):
    """How much the text surprises an evaluator model: exp of the mean −log p per token.

    Attributes:
        model: The evaluator's hub id or folder. By default it is the generating model.
    """

    model: str | None = None
    good_end = "lower"
    model_setting = "evaluator"
    # A chat model finds human replies far less likely than its own. Only noise closes that gap.
    rewards_noise = True

    def display(self, mean: float) -> float:
        return math.exp(mean)

    def check(self, context: Context) -> None:
        evaluator = self._evaluator(context)
        if "score" not in evaluator.abilities:
            raise UserError(
                f"The backend {context.backend.identity.label} cannot score text. "
                "Name a local evaluator, as in --evaluator gpt2."
            )
        # A text of any length can be read, so only the chat template has to fit.
        evaluator.check_length([""], replace(context.request, max_new_tokens=1))

    def depends_on(self, context: Context) -> Mapping[str, object]:
        evaluator, request = self._evaluator(context), context.request
        return {
            **evaluator.depends_on(context),
            "tokens": "as chosen" if self._uses_sampled_tokens(context) else "tokenised",
            "chat": [request.chat, request.system, *sorted(request.template_options.items())],
        }

    def score(self, texts: Sequence[Text], context: Context) -> list[float | None]:
        evaluator, use_sampled = self._evaluator(context), self._uses_sampled_tokens(context)
        known = {
            index: (text.logprob, len(text.token_ids))
            for index, text in enumerate(texts)
            if use_sampled and text.logprob is not None and text.token_ids
        }
        unknown = [i for i, text in enumerate(texts) if i not in known and text.continuation]
        if unknown:
            reads_ids = use_sampled and evaluator.tokenizer is not None
            prompts = [texts[index].prompt for index in unknown]
            continuations = [
                (reads_ids and texts[index].token_ids) or texts[index].continuation
                for index in unknown
            ]
            scored = evaluator.score(prompts, continuations, context.request)
            known |= {
                i: (s.logprob, len(s.token_ids)) for i, s in zip(unknown, scored, strict=True)
            }
        totals = [known.get(index, (0.0, 0)) for index in range(len(texts))]
        return [-logprob / tokens if tokens else None for logprob, tokens in totals]

    def _uses_sampled_tokens(self, context: Context) -> bool:
        """Tell whether sampled ids are scored. Where models are compared, all are read as text."""
        return self._evaluator(context) is context.backend and not context.pinned_tokenizer

    def _evaluator(self, context: Context) -> Backend:
        if self.model is not None:
            return context.language_model(self.model)
        return context.backend


@hookimpl
def register_metrics(register: Register) -> None:
    register("exp-entropy", ExpEntropy)
