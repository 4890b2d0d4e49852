"""The object behind the `Context` protocol, with the parts that only the core uses."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from daemon_eval.api.backend import Backend
from daemon_eval.api.component import Component
from daemon_eval.api.constraints import pursued_constraints
from daemon_eval.api.decoder import Decoder, Sampler
from daemon_eval.api.goal import Constraints
from daemon_eval.api.metric import Metric, TextMetric
from daemon_eval.api.model import Model
from daemon_eval.api.reasoning import answer_in, has_reasoned
from daemon_eval.api.request import Continuation, Prompt, Request
from daemon_eval.api.search import Search
from daemon_eval.api.text import Text
from daemon_eval.api.token_feature import TokenFeature
from daemon_eval.api.tokenizer import Tokenizer
from daemon_eval.runtime.batch_cache import BatchCache
from daemon_eval.runtime.presets import LOCAL_BACKEND
from daemon_eval.runtime.registry import Registry
from daemon_eval.util import clock
from daemon_eval.util.errors import UserError
from daemon_eval.util.oom_retry import OomRetry
from daemon_eval.util.progress import bar
from daemon_eval.util.spec import Spec

_TEXTS_PER_BATCH = 256


@dataclass(frozen=True)
class RunContext:
    """The state of one run. `daemon_eval.Context` documents the members that plugins may use.

    Attributes:
        backend_spec: The SPEC of the backend that runs `model`.
        pinned_limit: The length limit in the pinned tokenizer's tokens, where `request` lets the
            model write more of its own.
        registry: The loaded plugins.
        cache: The stored batches.
        loaded: The objects that `shared` has loaded, by key.
    """

    model: Model
    request: Request
    backend_spec: str = LOCAL_BACKEND
    pinned_tokenizer: str | None = None
    pinned_limit: int | None = None
    constraints: Constraints = field(default_factory=Constraints)
    registry: Registry = field(default_factory=Registry)
    cache: BatchCache = field(default_factory=BatchCache)
    loaded: dict[Hashable, Any] = field(default_factory=dict, repr=False)

    @property
    def folder(self) -> Path | None:
        return self.cache.folder

    @property
    def backend(self) -> Backend:
        return self.backend_for(self.backend_spec, self.model)

    @property
    def tokenizer_model(self) -> Model:
        return self.model_named(self.pinned_tokenizer) if self.pinned_tokenizer else self.model

    @property
    def tokenizer(self) -> Tokenizer:
        return self.tokenizer_model.tokenizer

    @property
    def limit(self) -> int:
        return self.pinned_limit or self.request.max_new_tokens

    def with_model(self, name: str | None = None, backend: str | None = None) -> RunContext:
        model = self.model_named(name) if name else self.model
        return replace(self, model=model, backend_spec=backend or self.backend_spec)

    def with_seed(self, seed: int) -> RunContext:
        """Return this context with another seed."""
        return replace(self, request=replace(self.request, seed=seed))

    def language_model(self, name: str) -> Backend:
        is_local = Spec.parse(self.backend_spec).name == LOCAL_BACKEND
        return self.with_model(name, None if is_local else LOCAL_BACKEND).backend

    def metric(self, spec: str) -> Metric:
        build: Callable[[], Metric] = partial(self.registry.build, "metric", spec)
        return self.shared((Metric, spec), build)

    def decoder(self, spec: str) -> Decoder:
        build: Callable[[], Decoder] = partial(self.registry.build, "decoder", spec)
        return self.shared((Decoder, spec), build)

    def feature(self, spec: str) -> TokenFeature:
        build: Callable[[], TokenFeature] = partial(self.registry.build, "feature", spec)
        return self.shared((TokenFeature, spec), build)

    def backend_for(self, spec: str, model: Model) -> Backend:
        """Return the run's one backend for this SPEC and model."""
        build: Callable[[], Backend] = partial(self.registry.build, "backend", spec, model)
        return self.shared((Backend, spec, model), build)

    def model_named(self, name: str) -> Model:
        """Return the run's one `Model` of this name."""
        if name == self.model.name and self.model.loaded is None:
            return self.model
        return self.shared((Model, name), lambda: Model(name))

    def sample(self, prompts: Sequence[Prompt], request: Request) -> list[list[Continuation]]:
        backend, count = self.backend, request.count
        # A decoder may not declare all that it asks for, and a backend would ignore the rest.
        if request.needs and (missing := " and ".join(sorted(request.needs - backend.abilities))):
            raise backend.fault(f"lacks the ability {missing}. Choose another --backend.")
        with_stops = replace(
            self, request=replace(self.request, stops=(*self.request.stops, *request.stops))
        )
        groups: list[list[Continuation]] = [[] for _ in prompts]
        retry = self.shared((OomRetry, count, request.max_new_tokens), OomRetry)
        # An attempt draws all the candidates of some prompts, or else some of one prompt's.
        for attempt in retry.attempts(len(prompts) * count, group=count):
            places = range(attempt.start // count, (attempt.stop - 1) // count + 1)
            part = request.part(attempt.start % count, min(count, attempt.stop - attempt.start))
            with attempt, backend.blamed("to sample"):
                drawn = backend.sample([prompts[at] for at in places], part)
                if [len(group) for group in drawn] != [part.count] * len(places):
                    raise backend.fault(f"must return {part.count} continuations for each prompt.")
                for at, group in zip(places, drawn, strict=True):
                    tokenizer, prompt = backend.tokenizer, prompts[at].text
                    opened = bool(tokenizer and tokenizer.opens_reasoning(prompt, request))
                    groups[at] += [with_stops.within_limits(each, opened) for each in group]
        # A stop sequence is for the answer, and the backend would have ended the reasoning at it.
        cut = [at for at, group in enumerate(groups) if any(map(has_reasoned, group))]
        if request.stops and cut:
            again = with_stops.sample([prompts[at] for at in cut], replace(request, stops=()))
            for at, group in zip(cut, again, strict=True):
                groups[at] = group
        return groups

    def search(self, prompts: Sequence[Prompt], states: bool = False) -> Search:
        if "start" not in self.backend.abilities:
            raise UserError(f"A search steps the model, which {self.backend_spec} cannot do.")
        return Search(self.backend, prompts, replace(self.request, states=states))

    def shared[Loaded](self, key: Hashable, load: Callable[[], Loaded]) -> Loaded:
        if key not in self.loaded:
            with clock.stopped():
                self.loaded[key] = load()
        found: Loaded = self.loaded[key]
        return found

    def progress(self, title: str, total: int) -> AbstractContextManager[Callable[[int], object]]:
        return bar(title, total, self.cache.progress)

    def stored(self, stage: str, inputs: object, compute: Callable[[], object]) -> Any:
        return self.cache.once(stage, inputs, compute)

    def stored_samples(
        self, title: str, prompts: Sequence[Prompt], sampler: Sampler, count: int
    ) -> list[list[Continuation]]:
        request = replace(sampler.request(self), count=count)
        groups = self.cache.map(
            "candidates",
            title,
            [self.signature(sampler), replace(request, processors=(), prompt_bias=None, tilt=None)],
            prompts,
            partial(self.prompts_per_batch, prompts, count),
            partial(self.sample, request=request),
            reuse=True,
        )
        return [[Continuation(**each) for each in group] for group in groups]

    def stored_scores(
        self, title: str, texts: Sequence[Text], metric: TextMetric
    ) -> list[float | None]:
        score = partial(metric.checked_scores, context=self)
        inputs = self.signature(metric)
        return self.cache.map("scores", title, inputs, texts, _TEXTS_PER_BATCH, score, reuse=True)

    def within_limits(self, output: Continuation | str, opened: bool = False) -> Continuation:
        """Return the text to score: the answer alone, and no longer than the references may be.

        Repetition grows with length. `opened` says that the prompt has opened the reasoning.
        """
        output = Continuation(output) if isinstance(output, str) else output
        if output.generated_tokens is None:
            ids = output.token_ids
            cost = len(self.tokenizer.encode([output.text])[0] if ids is None else ids)
            output = replace(output, generated_tokens=cost)
        if self.request.stop_at_eos:  # A piece of a document is no reply.
            output = answer_in(output, opened)
        limit, ids = self.limit, output.token_ids
        text = self.request.before_stop(output.text)
        if ids is None or len(ids) > limit or self.pinned_tokenizer:
            text = self.tokenizer.cut(text, limit)
        if text == output.text:
            return output
        return Continuation(text, generated_tokens=output.generated_tokens, details=output.details)

    def prompts_per_batch(self, prompts: Sequence[Prompt], width: int) -> int:
        """Ask the backend how many prompts fit at once, with `width` sequences for each."""
        texts = [prompt.text for prompt in prompts]
        return max(1, self.backend.batch_rows(texts, replace(self.request, count=width)) // width)

    def signature(self, component: Metric | Decoder) -> dict[str, object]:
        """Return all that a plugin's results in this run depend on, besides its input texts."""
        signature = {**component.signature(self), "request": self.request}
        signature["tokenizer"] = [self.tokenizer_model.name, self.limit]
        if self.folder:
            signature["tokenizer revision"] = self.tokenizer_model.tokenizer_revision
        if isinstance(component, Metric):
            signature["request"] = replace(self.request, seed=0)
        elif component.needs(self):
            signature["backend"] = self.backend.signature(self)
        # A plugin that does not say what it depends on may use anything that the context offers.
        if type(component).depends_on is Component.depends_on and self.folder:
            signature["run"] = [
                self.backend.signature(self),
                self.registry.models,
                [self.constraints.specs, self.constraints.goals, pursued_constraints(self)],
            ]
        return signature

    def loaded_of[Loaded](self, kind: type[Loaded]) -> list[Loaded]:
        """Return the shared objects of one type that have been loaded so far."""
        return [each for each in self.loaded.values() if isinstance(each, kind)]
