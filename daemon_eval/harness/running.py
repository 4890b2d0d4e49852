"""`run` compares one model's decoders on one corpus."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Unpack

from daemon_eval.api.example import Example
from daemon_eval.corpus.answers import read_answers
from daemon_eval.corpus.split import DEFAULT_SIZE, Split
from daemon_eval.corpus.where import read_where
from daemon_eval.harness.columns import column_specs, suites
from daemon_eval.harness.decoder_grid import DecoderGrid, decoder_systems
from daemon_eval.harness.decoder_run import DecoderRun
from daemon_eval.harness.default_length import stated_length
from daemon_eval.harness.default_rows import decoders_to_run
from daemon_eval.harness.fit_conditions import check_same_constraints
from daemon_eval.harness.loading import backend_notes, open_context, read_split, specs
from daemon_eval.harness.metric_suite import MetricSuite
from daemon_eval.harness.pipeline import evaluate
from daemon_eval.harness.plan import Plan
from daemon_eval.harness.run_cache import RunCache
from daemon_eval.harness.settings import Settings, complete, named_constraints
from daemon_eval.results.folder import check_overwrite
from daemon_eval.results.results import Results
from daemon_eval.results.saved_fit import SavedFit
from daemon_eval.runtime.context import RunContext
from daemon_eval.util.code_hash import hash_harness
from daemon_eval.util.digest import digest
from daemon_eval.util.errors import UserError
from daemon_eval.util.storage import to_json

_RECORDED_AS_GIVEN = (
    *("preset", "tokenizer", "evaluator", "encoder", "featurisers"),
    *("system", "template_options", "seed"),
)


def run(**given: Unpack[Settings]) -> Results:
    """Fit the decoders that need it, decode held-out prompts, and score them against human text.

    Args:
        **given: Any of the `Settings`, such as `model`, `data`, `decoders` and `metrics`. With
            `out`, the work is stored in that folder, and the same call resumes a stopped run.

    Returns:
        A table with a row for the human texts, and then a row for each decoder.

    Raises:
        UserError: The settings or the data cannot be used.
        DecodersFailed: Some decoders failed. The error holds the other rows.
    """
    return evaluate(load_run(given))


@dataclass(kw_only=True)
class RunPlan(Plan):
    """A plan whose systems are decoders. If it has finished before, it is not run again.

    Attributes:
        teachers: Decoders that a training learns from. They get no row.
        saved_fits: The fits that were read from files, and not made in this run.
    """

    systems: Sequence[DecoderRun | DecoderGrid]
    teachers: Sequence[DecoderRun] = ()
    saved_fits: Sequence[SavedFit] = ()

    @property
    def metric_specs(self) -> list[str]:
        """The columns, their parts, and the metrics that the grids are tuned for."""
        grids = [system for system in self.systems if isinstance(system, DecoderGrid)]
        tuned = [grid.suite(self.metrics, self.context) for grid in grids]
        asked = [self.questions.metrics] if self.questions else []
        return [spec for suite in (self.metrics, *asked, *tuned) for spec in suite.metrics]

    def check(self) -> None:
        """Raise `UserError` for whatever would fail later. A finished run has passed already."""
        # A plugin may be unable to say what it depends on, where its check would refuse it.
        with suppress(Exception):
            if self._cache and self._cache.has(self._key()):
                return
        for system in self.systems:
            system.check(self.context)
            if isinstance(system, DecoderGrid):
                if self.questions and system.is_tuned_for_answers(self.context):
                    raise UserError(
                        f"Cannot tune for {system.metric}, since the questions of --answers are "
                        "kept for evaluation. Give --tune alone."
                    )
                system.suite(self.metrics, self.context).check(self.context)
        self.metrics.check(self.context)
        if self.questions:
            self.questions.metrics.check(self.context)
            prompts = [question.prompt for question in self.questions.examples]
            self.context.backend.check_length(prompts, self.context.request)

    def finished_results(self) -> Results | None:
        return self._cache.restore(self._key()) if self._cache else None

    def save(self, results: Results) -> None:
        folder = self.context.folder and results.save(self.context.folder)
        if folder and self._cache and not results.failures:
            fits = [each.saved for each in _decoder_runs(self.systems) if each.saved]
            self._cache.remember(self._key(), folder, fits)

    @cached_property
    def _cache(self) -> RunCache | None:
        return RunCache(self.context.folder, self.context) if self.context.folder else None

    def _key(self) -> str:
        """Hash all that the results follow from."""
        context = self.context
        facts = [
            hash_harness(),
            [self.record, self.notes, self.fit_size, context.constraints.goals, self.saved_fits],
            [self.fit_examples, self.examples, self.questions and self.questions.examples],
            [(system.name, getattr(system, "metric", None)) for system in self.systems],
            [context.tokenizer_model.tokenizer_revision, context.backend.signature(context)],
            [context.signature(context.metric(spec)) for spec in self.metric_specs],
            [context.signature(each.decoder) for each in _decoder_runs(self.systems)],
        ]
        return digest(to_json(facts))


def load_run(
    given: Settings, training_size: int | None = None, teachers: Sequence[Any] = ()
) -> RunPlan:
    """Load the plugins and the corpus, and check them. No weights are loaded.

    Args:
        given: The caller's settings.
        training_size: For a training, the most fitting examples that it reads by default.
        teachers: For a training, the decoders that it learns from.
    """
    settings = complete(given)
    check_overwrite(settings["out"])
    context, seeds = open_context(settings, named=named_constraints(given)), _seeds(settings)
    MetricSuite(column_specs(given, settings, context), context)  # A wrong name fails at once.
    answers, encoding = settings["answers"], settings["encoding"] or "utf-8"
    asked = [] if answers is None else read_answers(answers, encoding)
    systems = decoder_systems(settings["decoders"], settings["tune"], context)
    teacher_runs = [DecoderRun.of(each, context) for each in teachers]
    saved = [each.saved for each in (*_decoder_runs(systems), *teacher_runs) if each.saved]
    needs_fit = bool(training_size) or any(system.needs_fit for system in systems)
    if "constraints" in given and not needs_fit:
        for fit in saved:
            check_same_constraints(fit, context)
    # No decoder is evaluated on a document that it has learnt from.
    seen = {document for fit in saved for document in fit.documents}
    seen = seen.union(*(each.decoder.seen_documents() for each in _decoder_runs(systems)))
    if length := stated_length(given, saved):
        settings["max_new_tokens"] = length
    with context.tokenizer_model.cached_if_offline():
        usual_size = training_size or DEFAULT_SIZE
        context, split = read_split(
            context, settings, needs_fit, True, seen, usual_size, choose_length=not length
        )
        fit_size = max([len(split.fit), *(fit.prompts for fit in saved)])
        asked, notes = _usable_questions(asked, split, seen)
        decoders, left_out = decoders_to_run(given, context)
        if decoders != settings["decoders"]:
            systems = decoder_systems(decoders, settings["tune"], context)
        names = column_specs(given, settings, context, split.pairs, len(seeds))
        metrics, questions = suites(names, asked, context)
        plan = RunPlan(
            context=context,
            metrics=metrics,
            systems=systems,
            examples=split.evaluation,
            references=list(map(Example.as_text, split.evaluation)),
            record=_record(settings, context, split, names, seeds),
            notes=[*split.remarks, *notes, *left_out, *backend_notes(context, given)],
            fit_examples=split.fit,
            fit_size=fit_size or settings["fit_size"],
            seeds=seeds,
            questions=questions,
            teachers=teacher_runs,
            saved_fits=saved,
        )
        plan.check()
    return plan


def _usable_questions(
    questions: Sequence[Example], split: Split, seen: Collection[str]
) -> tuple[list[Example], list[str]]:
    """Return the questions that no decoder is fitted on, and notes on how they are asked."""
    fitted = {example.prompt.strip() for example in split.fit}
    kept = [q for q in questions if q.prompt.strip() not in fitted and q.document not in seen]
    if questions and not kept:
        raise UserError("Every question of --answers is among the fitting prompts. Give others.")
    notes = []
    if left_out := len(questions) - len(kept):
        notes.append(f"{left_out} questions of --answers are fitting prompts, and were not asked.")
    if kept and not split.pairs:
        notes.append("The data holds documents, so each question was continued as plain text.")
    return kept, notes


def _decoder_runs(systems: Sequence[DecoderRun | DecoderGrid]) -> list[DecoderRun]:
    """List the systems' decoders, with every point of each grid."""
    return [x for each in systems for x in (each.runs if isinstance(each, DecoderGrid) else [each])]


def _record(
    settings: Settings, context: RunContext, split: Split, metrics: list[str], seeds: list[int]
) -> dict[str, Any]:
    """Return the settings as they took effect, as plain data."""
    given = dict(settings)
    with context.backend.blamed("to say what it depends on"):
        generator = {**context.backend.depends_on(context), "seed": ",".join(map(str, seeds))}
    return {
        **{name: given[name] for name in _RECORDED_AS_GIVEN},
        **{
            n: str(given[n])
            for n in ("data", "eval_data", "answers")
            if isinstance(given[n], str | Path)
        },
        "model": context.model.name,
        "backend": context.backend_spec,
        "generator": generator,
        "seeds": seeds,
        "metrics": metrics,
        "constraints": specs(context.registry, "metric", settings["constraints"]),
        "plugins": [str(path) for path in settings["plugins"]],
        **({"where": where} if (where := read_where(settings["where"])) else {}),
        "max_new_tokens": context.limit,
        "prompt_tokens": None if split.pairs else given["prompt_tokens"],
        "fit_size": len(split.fit),
        "eval_size": len(split.evaluation),
        "chat": context.request.chat,
        "skipped": split.skipped,
        "decoders": {},  # The table builder fills in each row's SPEC.
    }


def _seeds(settings: Settings) -> list[int]:
    wanted, first = settings["seeds"], settings["seed"]
    seeds = list(range(first, first + wanted) if isinstance(wanted, int) else dict.fromkeys(wanted))
    if not seeds:
        raise UserError("--seeds takes a count from 1, or a list such as 0,1,2.")
    return seeds
