"""What a plugin can ask of the run that it is part of."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from daemon_eval import clock
from daemon_eval.backend import Ability, Backend, Continuation, Likelihood, Prompt, Request
from daemon_eval.component import Component
from daemon_eval.decoder import Decoder, Sampler
from daemon_eval.drawing import draw
from daemon_eval.errors import UserError
from daemon_eval.example import Example
from daemon_eval.goal import Goal
from daemon_eval.metric import Metric, Text, TextMetric
from daemon_eval.models import Model
from daemon_eval.reasoning import answer_in, has_reasoned
from daemon_eval.registry import Registry
from daemon_eval.search import Search
from daemon_eval.shrinking import Shrinking
from daemon_eval.spec import Spec
from daemon_eval.tokenizer import Tokenizer
from daemon_eval.work import Work

LOCAL_BACKEND = "transformers"
_TEXTS_PER_UNIT = 256
Item = TypeVar("Item")
Shared = TypeVar("Shared")


@dataclass(frozen=True)
class Context:
    model: Model
    request: Request  # plain sampling, with the run's length, end-of-text rule and seed
    backend_spec: str = LOCAL_BACKEND
    pinned_tokenizer: str | None = None
    pinned_limit: int | None = None  # in its tokens, where the model is allowed more of its own
    constraints: Sequence[str] = ()  # specs of the metrics to fit
    goals: Mapping[str, Goal] = field(default_factory=dict)  # of those that have one
    registry: Registry = field(default_factory=Registry)
    work: Work = field(default_factory=Work)
    named_constraints: Collection[str] = ()  # those that the user spelled out
    _loaded: dict[Hashable, Any] = field(default_factory=dict, repr=False)

    def shared(self, key: Hashable, load: Callable[[], Shared]) -> Shared:
        """Load something once per run, on first use. The time counts against no decoder."""
        if key not in self._loaded:
            with clock.stopped():
                self._loaded[key] = load()
        loaded: Shared = self._loaded[key]
        return loaded

    @property
    def backend(self) -> Backend:
        """The generating model."""
        return self._backend(self.backend_spec, self.model)

    def language_model(self, name: str) -> Backend:
        """A Hugging Face causal model that runs here. It shares the backend's options if it can."""
        is_local = Spec.parse(self.backend_spec).name == LOCAL_BACKEND
        return self._backend(self.backend_spec if is_local else LOCAL_BACKEND, self.named(name))

    def named(self, name: str) -> Model:
        if name == self.model.name and self.model.loaded is None:
            return self.model
        return self.shared((Model, name), lambda: Model(name))

    @property
    def tokenizer_model(self) -> Model:
        return self.named(self.pinned_tokenizer) if self.pinned_tokenizer else self.model

    @property
    def tokenizer(self) -> Tokenizer:
        """The one in which the run's lengths are counted."""
        return self.tokenizer_model.tokenizer

    @property
    def limit(self) -> int:
        """The length of the texts that are scored, in that tokenizer's tokens."""
        return self.pinned_limit or self.request.max_new_tokens

    @property
    def reasons(self) -> bool:
        """Whether the chat template has the model reason first.

        An answer's probability is then a sum over all reasonings, which nothing can compute.
        """
        words = self.backend.tokenizer
        return words is not None and words.reasons(self.request)

    def metric(self, spec: str) -> Metric:
        return self.shared((Metric, spec), lambda: self.registry.build("metric", spec))  # type: ignore[no-any-return]

    def feature(self, spec: str) -> TextMetric:
        """A metric by which texts may be picked or rewarded."""
        if not isinstance(metric := self.metric(spec), TextMetric):
            raise UserError(
                f"{spec} has no value per text, so it cannot be a constraint or pick one."
            )
        if metric.needs_reference:
            raise UserError(f"{spec} reads the reference, so picking by it would leak it.")
        return metric

    @property
    def pursued_constraints(self) -> Sequence[str]:
        """The constraints that `daemon` and `tune` fit: on a chat, exp-entropy only if it is named.

        A chat model finds human replies far less likely than its own. Only noise closes that gap.
        """
        if self.request.chat and "exp-entropy" not in self.named_constraints:
            return [spec for spec in self.constraints if spec != "exp-entropy"]
        return self.constraints

    def check_constraints(self, user: str) -> None:
        if not self.constraints:
            raise UserError(f"{user} has no metric to fit. Add one with --constrain.")
        metrics = {spec: self.feature(spec) for spec in self.constraints}
        for spec, goal in self.goals.items():
            metrics[spec].wanted_range(goal)
            for other, metric in metrics.items():
                if other != spec and metric.identity.spec == metrics[spec].identity.spec:
                    raise UserError(
                        f"{spec} and {other} are one metric, and would pull two ways. "
                        "Spell them alike, and the goal holds for both."
                    )

    def decoder(self, spec: str) -> Decoder:
        return self.shared((Decoder, spec), lambda: self.registry.build("decoder", spec))  # type: ignore[no-any-return]

    def require(self, abilities: set[Ability], by: Metric | Decoder) -> None:
        if abilities and (missing := " and ".join(sorted(abilities - self.backend.abilities))):
            raise UserError(
                f"{by.identity.label} needs a backend with the ability {missing}, which "
                f"{self.backend_spec} lacks. Choose another --backend, or leave it out. "
                "If a saved fit chose it, fit again on this backend."
            )

    def sample(self, prompts: Sequence[Prompt], request: Request) -> list[list[Continuation]]:
        """The backend's `sample`, checked, with every cost filled in and any reasoning left out."""
        groups = self._answers(prompts, request, request)
        # A stop is for the answer, and a backend would end the reasoning at it.
        cut = [at for at, group in enumerate(groups) if any(map(has_reasoned, group))]
        if request.stops and cut:
            again = self._answers([prompts[at] for at in cut], replace(request, stops=()), request)
            for at, group in zip(cut, again, strict=True):
                groups[at] = group
        return groups

    def _answers(
        self, prompts: Sequence[Prompt], sent: Request, wanted: Request
    ) -> list[list[Continuation]]:
        words = self.backend.tokenizer
        opened = [bool(words and words.opens_reasoning(each.text, sent)) for each in prompts]
        stops = (*self.request.stops, *wanted.stops)
        ruled = replace(self, request=replace(self.request, stops=stops))
        return [
            [ruled.within_limits(each, is_open) for each in group]
            for group, is_open in zip(draw(prompts, sent, self), opened, strict=True)
        ]

    def in_pieces(
        self,
        key: Hashable,
        items: Sequence[Item],
        compute: Callable[[Sequence[Item]], Sequence[Shared]],
    ) -> list[Shared]:
        """`compute(items)`, in pieces if memory runs out. Calls with one key share their size."""
        return self.shared((Shrinking, key), Shrinking).map(items, compute)

    def search(self, prompts: Sequence[Prompt], states: bool = False) -> Search:
        """The prompts, read and ready to be extended a token at a time."""
        if "start" not in self.backend.abilities:
            raise UserError(f"A search steps the model, which {self.backend_spec} cannot do.")
        return Search(self.backend, prompts, replace(self.request, states=states))

    def within_limits(self, output: Continuation | str, opened: bool = False) -> Continuation:
        """The text to score: the answer alone, and no longer than the references may be.

        Repetition grows with length. `opened` says that the prompt has opened the reasoning.
        """
        output = Continuation(output) if isinstance(output, str) else output
        if output.generated_tokens is None:
            ids = output.token_ids
            cost = len(self.tokenizer.encode([output.text])[0] if ids is None else ids)
            output = replace(output, generated_tokens=cost)
        if self.request.stop_at_eos:  # a piece of a document is no reply
            output = answer_in(output, opened)
        limit, ids = self.limit, output.token_ids
        text = self.request.before_stop(output.text)
        if ids is None or len(ids) > limit or self.pinned_tokenizer:
            text = self.tokenizer.cut(text, limit)
        if text == output.text:
            return output
        return Continuation(text, generated_tokens=output.generated_tokens, details=output.details)

    def score_references(
        self, examples: Sequence[Example], proposal: Request
    ) -> list[Likelihood] | None:
        """Under the model and under the proposal. None where the latter has no finite value."""
        if proposal.truncates or "score" not in self.backend.abilities or self.reasons:
            return None
        prompts, references = [e.prompt for e in examples], [e.reference for e in examples]
        as_cut = replace(self.request, max_new_tokens=self.limit)
        return self.backend.score(prompts, references, as_cut, [self.request, proposal])

    def sample_from(
        self, trained: "Context", prompts: Sequence[Prompt], count: int = 1
    ) -> list[Continuation]:
        """Plain draws of a model trained from this one, each with its likelihood under this one.

        Each prompt's come together.
        """
        request = self.request
        groups = trained.sample(prompts, replace(request, count=count))
        drawn = [each for group in groups for each in group]
        known = {at: each.token_ids for at, each in enumerate(drawn) if each.token_ids is not None}
        reading = [prompts[at // count].text for at in known], [*known.values()], request, [request]
        own = [drawn[at].proposal_logprob for at in known]
        # A draw counts only the end-of-text token that it took, and a score counts them all.
        if None in own or (request.stop_at_eos and len(self.model.eos_ids) > 1):
            own = [each.under[0] for each in trained.backend.score(*reading)]
        for at, theirs, base in zip(known, own, self.backend.score(*reading), strict=True):
            ratio = (theirs or 0) - base.under[0]
            drawn[at] = replace(drawn[at], logprob=base.logprob, log_ratio=ratio)
        return drawn

    def stored_samples(
        self, title: str, prompts: Sequence[Prompt], sampler: Sampler, count: int
    ) -> list[list[Continuation]]:
        """`count` draws for each prompt, as work units that a stopped run resumes."""
        request = replace(sampler.request(self), count=count)
        groups = self.work.map(
            "candidates",
            title,
            [self.signature(sampler), replace(request, processors=(), prompt_bias=None)],
            prompts,
            lambda: self.prompts_per_batch(prompts, count),
            lambda batch: self.sample(batch, request),
            reuse=True,
        )
        return [[Continuation(**each) for each in group] for group in groups]

    def stored_scores(
        self, title: str, texts: Sequence[Text], metric: TextMetric
    ) -> list[float | None]:
        """The metric's value for each text, as work units."""
        return self.work.map(
            "scores",
            title,
            self.signature(metric),
            texts,
            lambda: _TEXTS_PER_UNIT,
            lambda batch: metric.checked_scores(batch, self),
            reuse=True,
        )

    def prompts_per_batch(self, prompts: Sequence[Prompt], width: int) -> int:
        texts = [prompt.text for prompt in prompts]
        return max(1, self.backend.batch_rows(texts, replace(self.request, count=width)) // width)

    def signature(self, component: Metric | Decoder) -> dict[str, object]:
        """All that the component's results in this run depend on, besides its input texts."""
        signature = {**component.signature(self), "request": self.request}
        signature["tokenizer"] = [self.tokenizer_model.name, self.limit]
        if self.work.folder:
            signature["tokenizer revision"] = self.tokenizer_model.tokenizer_revision
        if isinstance(component, Metric):
            signature["request"] = replace(self.request, seed=0)
        elif component.needs(self):
            signature["backend"] = self.backend.signature(self)
        # One that doesn't say what it depends on may use anything that the context offers.
        if type(component).depends_on is Component.depends_on and self.work.folder:
            signature["run"] = [
                self.backend.signature(self),
                self.registry.defaults,
                self.constraints,
                self.pursued_constraints,
                self.goals,
            ]
        return signature

    def made(self, kind: type[Shared]) -> list[Shared]:
        """The shared things of this type so far."""
        return [each for each in self._loaded.values() if isinstance(each, kind)]

    def recipes(self) -> dict[int, tuple[object, ...]]:
        """How another process gets its own of what this one shares.

        By the thing's id: the name of an attribute, or of a method and then its arguments.
        """
        methods = {Metric: "metric", Decoder: "decoder", Model: "named", Backend: "_backend"}
        return {id(getattr(self, name)): (name,) for name in ("model", "registry", "_loaded")} | {
            id(made): (methods[key[0]], *key[1:])
            for key, made in self._loaded.items()
            if isinstance(key, tuple) and key and key[0] in methods
        }

    def _backend(self, spec: str, model: Model) -> Backend:
        key = Backend, spec, model
        return self.shared(key, lambda: self.registry.build("backend", spec, model))  # type: ignore[no-any-return]
