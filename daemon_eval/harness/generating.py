"""`Generator` and `generate` continue the caller's own prompts."""

import threading
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Unpack, overload

from daemon_eval.api.example import Example, numbered
from daemon_eval.corpus.messages import given_prompt, is_message
from daemon_eval.harness.decoder_run import DecoderRun, saved_fit_in
from daemon_eval.harness.fit_conditions import settings_of
from daemon_eval.harness.loading import conversation_notes, open_context, with_rules
from daemon_eval.harness.settings import CORPUS_SETTINGS, TABLE_SETTINGS, Settings, complete, refuse
from daemon_eval.runtime.batch_cache import BatchCache
from daemon_eval.runtime.context import RunContext
from daemon_eval.runtime.presets import PLAIN_SAMPLER
from daemon_eval.runtime.registry import Registry
from daemon_eval.util.errors import UserError

Messages = list[dict[str, Any]]
Prompts = list[str] | list[Messages] | list[str | Messages]


class Generator:
    """A decoder that answers many calls, and loads each model once, when it is first needed.

    Threads may share one generator, and then take turns.

    Args:
        decoder: The decoder, as a SPEC, a `SavedFit`, a function, a class or an instance.
        **given: The `Settings` of the model and of generating, such as `model`, `backend`,
            `max_new_tokens`, `system` and `seed`. A saved fit supplies those that it recorded,
            unless they are given.

    Raises:
        UserError: The decoder must be fitted first, or the settings cannot be used.
    """

    # These defaults give way to a saved fit's settings, and to the caller's.
    defaults: ClassVar[Settings] = {"progress": False}

    def __init__(self, decoder: Any = PLAIN_SAMPLER, **given: Unpack[Settings]) -> None:
        refuse("generate", given, (*TABLE_SETTINGS, *CORPUS_SETTINGS, "workers", "ray"))
        registry = Registry(complete(given)["plugins"])
        saved = saved_fit_in(decoder, registry)
        settings = complete(self.defaults | (settings_of(saved, given) if saved else given))
        context = open_context(settings, registry)
        self.decoder_run = DecoderRun.of(decoder, context, saved)
        if self.decoder_run.needs_fit:
            name = self.decoder_run.name
            raise UserError(
                f"{name} must be fitted first. Run `daemon-eval fit --out mu.json`, "
                f"then use --decoder {name.partition(':')[0]}:fit=mu.json."
            )
        pairs = saved.conditions.stop_at_eos if saved else True
        self.context = with_rules(context, settings, pairs)
        self.decoder_run.check(self.context)
        self._lock = threading.Lock()

    @overload
    def generate(self, prompts: str | Messages, seed: int | None = None) -> str: ...
    @overload
    def generate(self, prompts: Prompts, seed: int | None = None) -> list[str]: ...
    def generate(
        self, prompts: str | Messages | Prompts, seed: int | None = None
    ) -> str | list[str]:
        """Continue each prompt. A prompt gets the same answer each time, unless the seed changes.

        Args:
            prompts: One prompt, or a list of them. A prompt is a text, or a list of messages that
                ends with the user's, each with a `role` and a `content`.
            seed: The seed for this call. By default it is the generator's.

        Returns:
            The continuation without its prompt, or a list of them for a list of prompts.
        """
        texts, is_one = _texts(prompts)
        context = self.context if seed is None else self.context.with_seed(seed)
        for note in [] if context.request.chat else conversation_notes(texts, context.request):
            warnings.warn(note, stacklevel=2)
        answers = self.continue_texts(texts, self.decoder_run, context)
        return answers[0] if is_one else answers

    def continue_texts(
        self, texts: Sequence[str], decoder_run: DecoderRun, context: RunContext
    ) -> list[str]:
        """Continue texts with another decoder or other rules, on the models that are loaded here.

        Args:
            texts: The prompts.
            decoder_run: The decoder, which has been checked.
            context: A context that is derived from `self.context`, and so shares its models.
        """
        if not texts:
            return []
        examples = numbered(Example(text, "", "") for text in texts)
        # A cache remembers its results, so the same one would grow with every call.
        context = replace(context, cache=BatchCache(context.folder, context.cache.progress))
        with self._lock:
            context.backend.check_length(texts, context.request)
            run = replace(decoder_run, with_perplexity=False)
            generations = run.generate(examples, context, [context.request.seed])
        if generations.unfinished:
            warnings.warn(
                f"{generations.unfinished} of {len(texts)} answers are empty, since the model was "
                f"still reasoning after {context.request.max_new_tokens} tokens. "
                "Raise --max-new-tokens.",
                stacklevel=1,
            )
        return [text.continuation for text in generations.by_seed[context.request.seed]]


@overload
def generate(prompts: str | Messages, decoder: Any = ..., **given: Unpack[Settings]) -> str: ...
@overload
def generate(prompts: Prompts, decoder: Any = ..., **given: Unpack[Settings]) -> list[str]: ...
def generate(
    prompts: str | Messages | Prompts, decoder: Any = PLAIN_SAMPLER, **given: Unpack[Settings]
) -> str | list[str]:
    """Continue each prompt. The models are loaded for this call alone, unlike a `Generator`'s.

    Args:
        prompts: One prompt, or a list of them. A prompt is a text, or a list of messages that ends
            with the user's, each with a `role` and a `content`.
        decoder: The decoder, as a SPEC, a `SavedFit`, a function, a class or an instance.
        **given: The `Settings` that `Generator` takes.

    Returns:
        The continuation without its prompt, or a list of them for a list of prompts.
    """
    texts, is_one = _texts(prompts)
    given.setdefault("progress", True)
    answers = Generator(decoder, **given).generate(texts)
    return answers[0] if is_one else answers


def _texts(prompts: Any) -> tuple[list[str], bool]:
    """Return the prompts as strings, and whether the caller gave one prompt and not a list."""
    is_list = isinstance(prompts, Iterable) and not isinstance(prompts, str | Mapping)
    items = list(prompts) if is_list else [prompts]
    if is_list and any(map(is_message, items)):
        items, is_list = [items], False
    return [given_prompt(item, "A prompt") for item in items], not is_list
