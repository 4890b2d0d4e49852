"""A featuriser turns each text into a vector: the mean over its tokens of a model's states."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from daemon_eval import Context, Model, Text
from daemon_eval_plugins.metrics.coherence import Coherence

_CAUSAL = ("CausalLM", "LMHeadModel")  # The class of a causal language model ends in one of these.
_ENCODER_BATCH = 256  # A run gives coherence this many texts at once, and we share its passes.


@dataclass(frozen=True)
class LanguageFeaturiser:
    """A causal language model. It shares its passes with MAUVE."""

    name: str

    def depends_on(self, context: Context) -> Mapping[str, object]:
        backend = context.language_model(self.name)
        lengths = {"tokens": context.limit, "tokenizer": context.tokenizer_model.name}
        return {**backend.depends_on(context), **lengths}

    def features(self, texts: Sequence[Text], context: Context) -> list[Any]:
        """Return an array for the references, and one for the continuations."""
        backend = context.language_model(self.name)
        sides, limit = sides_within_limit(texts, backend.model, context)
        return [backend.mean_states(side, limit) for side in sides]


@dataclass(frozen=True)
class EncoderFeaturiser:
    """A sentence encoder or a masked language model. It shares its passes with coherence."""

    name: str

    def depends_on(self, context: Context) -> Mapping[str, object]:
        return Coherence(self.name).depends_on(context)

    def features(self, texts: Sequence[Text], context: Context) -> list[Any]:
        """Return an array for the references, and one for the continuations."""
        return [self._states([text.strip() for text in side], context) for side in _sides(texts)]

    def _states(self, texts: Sequence[str], context: Context) -> Any:
        import numpy as np

        encoder, states = Coherence(self.name).encoder(context), []
        for start in range(0, len(texts), _ENCODER_BATCH):
            batch, found = texts[start : start + _ENCODER_BATCH], dict[str, Any]()
            # Coherence reads each distinct text once, and never an empty one.
            for group in ([*filter(None, dict.fromkeys(batch))], [""] * ("" in batch)):
                found.update(zip(group, encoder.mean_states(group), strict=True))
            states += [found[text] for text in batch]
        return np.stack(states)


def featuriser_named(name: str, context: Context) -> LanguageFeaturiser | EncoderFeaturiser:
    """Return the kind of featuriser that a model's configuration calls for."""
    model = Coherence(name).encoder_model(context)

    def is_causal() -> bool:
        return any(each.endswith(_CAUSAL) for each in model.config.architectures or ())

    # The answer is stored, since reading a configuration takes longer than a cached run does.
    causal = context.stored("featuriser", [model.name, model.revision], is_causal)
    return LanguageFeaturiser(name) if causal else EncoderFeaturiser(name)


def sides_within_limit(
    texts: Sequence[Text], model: Model, context: Context
) -> tuple[list[list[str]], int]:
    """Return the references and the continuations, and the run's limit in `model`'s tokens."""
    sides, limit = _sides(texts), context.limit
    is_long = model.context_length and limit >= model.context_length
    if is_long or not model.tokenizer.is_like(context.tokenizer):
        # For some scripts, GPT-2 needs three times as many tokens as the run's tokenizer.
        sides = [context.tokenizer.cut_all(side, limit) for side in sides]
        limit = 1 + max(model.tokenizer.count([*sides[0], *sides[1]]))  # One more is for a BOS.
    return sides, limit


def _sides(texts: Sequence[Text]) -> list[list[str]]:
    return [[text.reference or "" for text in texts], [text.continuation for text in texts]]
