"""Wrapping plain functions and logits processors as metrics, decoders and reporters."""

import copy
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from daemon_eval.api.backend import Ability
from daemon_eval.api.component import Component, SelfContained
from daemon_eval.api.context import Context
from daemon_eval.api.decoder import Decoder, Sampler
from daemon_eval.api.metric import TextMetric
from daemon_eval.api.reporter import Reporter
from daemon_eval.api.request import Continuation, LogitsProcessor, Prompt, Request
from daemon_eval.api.text import Text
from daemon_eval.util.options import Option, options_of

if TYPE_CHECKING:
    from torch import Tensor

Factory = Callable[..., Component]


class _FunctionAdapter:
    """A function bound to its options. `wanted` lists the `OFFERED` arguments that it names."""

    OFFERED: tuple[str, ...]

    def __init__(self, function: Callable[..., Any], /, **options: object) -> None:
        self.function = partial(function, **options)
        self.wanted = [n for n in self.OFFERED if n in inspect.signature(function).parameters]


class FunctionMetric(_FunctionAdapter, SelfContained, TextMetric):
    """A metric made from `function(prompt, continuation)`."""

    OFFERED = ("reference", "columns")

    def __init__(self, function: Callable[..., Any], /, **options: object) -> None:
        super().__init__(function, **options)
        self.needs_reference = "reference" in self.wanted  # type: ignore[misc]

    def score(self, texts: Sequence[Text], context: Context) -> list[float | None]:
        return [
            self.function(t.prompt, t.continuation, **{n: getattr(t, n) for n in self.wanted})
            for t in texts
        ]


class FunctionDecoder(_FunctionAdapter, Decoder):
    """A decoder made from `function(prompts)`."""

    OFFERED = ("max_new_tokens", "seed", "context")

    def needs(self, context: Context) -> set[Ability]:
        return {"sample"} if "context" in self.wanted else set()

    def generate(self, prompts: Sequence[Prompt], context: Context) -> Sequence[Continuation | str]:
        request = context.request
        offered = {
            "max_new_tokens": request.max_new_tokens,
            "seed": request.seed,
            "context": context,
        }
        texts: Sequence[str] = self.function(
            [prompt.text for prompt in prompts], **{name: offered[name] for name in self.wanted}
        )
        return texts


class FunctionReporter(_FunctionAdapter, Reporter):
    """A report format made from `function(tables)`."""

    OFFERED = ("texts",)

    def render(self, tables: Sequence[Any], texts: bool) -> str:
        if texts and not self.wanted:
            raise self.fault("cannot export the texts. Leave out --texts.")
        report: str = self.function(tables, **dict.fromkeys(self.wanted, texts))
        return report


@dataclass(kw_only=True)
class ProcessorSampler(Sampler):
    """A sampler made from a logits processor, whose faults are traced to its plugin."""

    make_processor: Callable[[], LogitsProcessor]

    def check(self, context: Context) -> None:
        with self.blamed("to start"):
            self.make_processor()

    def request(self, context: Context) -> Request:
        return replace(super().request(context), processors=(self._processor,))

    def _processor(self) -> LogitsProcessor:
        processor = self.make_processor()

        def checked(input_ids: Tensor, scores: Tensor) -> Tensor:
            with self.blamed("to transform the logits"):
                changed = processor(input_ids, scores)
            if getattr(changed, "shape", None) != scores.shape:
                raise self.fault("must return scores of the shape that it was given.")
            return changed

        return checked


def _processor_sampler(
    make: Callable[..., LogitsProcessor], own: Sequence[str], /, **options: Any
) -> Sampler:
    given = {name: options.pop(name) for name in own if name in options}
    return ProcessorSampler(make_processor=partial(make, **given), **options)


def _fresh_transform(transform: Callable[..., Any], /, **options: object) -> LogitsProcessor:
    """Copy a transform for one batch, since a callable object may keep state."""
    return partial(copy.deepcopy(transform), **options)


def adapt(kind: str, target: Callable[..., Any]) -> tuple[Factory, list[Option]] | None:
    """Return a factory and its options for a registered callable, or None if it is unusable."""
    is_class = inspect.isclass(target)
    if kind == "metric" and not is_class:
        return partial(FunctionMetric, target), options_of(target, 2, FunctionMetric.OFFERED)
    if kind == "reporter" and not is_class:
        return partial(FunctionReporter, target), options_of(target, 1, FunctionReporter.OFFERED)
    if kind != "decoder":
        return None
    if is_class and any("__call__" in vars(base) for base in inspect.getmro(target)):  # type: ignore[arg-type]
        make, options = target, options_of(target, 0)
    elif is_class:
        return None
    elif list(inspect.signature(target).parameters)[1:2] in (["scores"], ["logits"]):
        make, options = partial(_fresh_transform, target), options_of(target, 2)
    else:
        return partial(FunctionDecoder, target), options_of(target, 1, FunctionDecoder.OFFERED)
    own = [option.parameter for option in options]
    return partial(_processor_sampler, make, own), options + options_of(Sampler, 0, hide=own)
