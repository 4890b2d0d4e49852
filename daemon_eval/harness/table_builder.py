"""The table builder scores each system's texts, and puts the rows together as results."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain, count, zip_longest
from statistics import fmean
from typing import Any

from daemon_eval.api.example import Example
from daemon_eval.api.metric import Metric
from daemon_eval.api.text import Text
from daemon_eval.harness.comparison import RankedRows, compare, rank
from daemon_eval.harness.evidence import Evidence
from daemon_eval.harness.failures import failure_notes
from daemon_eval.harness.flaws import flaws_of_rows
from daemon_eval.harness.metric_suite import MetricSuite, Scores
from daemon_eval.harness.plan import Questions
from daemon_eval.harness.profile import profiles
from daemon_eval.harness.records import Record, records_of
from daemon_eval.harness.set_scores import SetScore
from daemon_eval.harness.system import BySeed, Generations
from daemon_eval.harness.unranked import unranked_cells
from daemon_eval.harness.verdict import verdict_of
from daemon_eval.results.results import Results, Row, Verdict
from daemon_eval.runtime.context import RunContext
from daemon_eval.util.code_hash import versions
from daemon_eval.util.digest import digest
from daemon_eval.util.limits import NO_LIMIT

_MAX_WARNINGS = 20


class TableBuilder:
    """The builder of one table, whose first row is the references' if there are any.

    Attributes:
        rows: The rows so far, which are not yet marked best or tied.
        texts: A record of each text, as `Results.texts` holds them.
        scores: Each system's values for each text, by row.
        sets: Each row's scores for the set metrics and the guards.
        human: The references' values for each text.
        provisional: Whether these examples are only the first of those that will decide.
    """

    def __init__(
        self,
        metrics: MetricSuite,
        examples: Sequence[Example],
        context: RunContext,
        references: Sequence[Text],
        questions: Questions | None = None,
        provisional: bool = False,
    ) -> None:
        self.metrics, self.examples, self.context = metrics, examples, context
        self.questions, self.provisional = questions, provisional
        self.documents = [example.document for example in examples]
        self.rows: list[Row] = []
        self.texts: list[Record] = []
        self.sets: dict[str, Mapping[str, SetScore]] = {}
        self.scores: dict[str, Scores] = {}
        self.human: Scores | None = None
        self._answers: list[Record] = []
        self._answer_scores: dict[str, Scores] = {}
        self._notes: list[str] = []
        self._specs: dict[str, str] = {}
        if references:
            self.score("reference", Generations({None: references}))
            self.human = self.scores.pop("reference")

    def score(self, name: str, generations: Generations, replies: BySeed | None = None) -> None:
        """Score a system's texts and replies, and add its row. A taken name gets a number."""
        taken, numbered = {row.name for row in self.rows}, (f"{name} ({n})" for n in count(2))
        name = next(each for each in chain([name], numbered) if each not in taken)
        metrics, context, by_seed = self.metrics, self.context, list(generations.by_seed.values())
        scores = metrics.score(name, by_seed, context, generations.copies)
        sets = metrics.score_sets(name, by_seed, self.documents, context, name == "reference")
        if name == "reference":
            figures = metrics.estimate(self.documents, scores, sets, None)
            figures = {n: x for n, x in figures.items() if metrics.shown[n].has_human_figure}
        else:
            figures = metrics.estimate(self.documents, scores, sets, self.human)
        answers = []
        if self.questions and replies:
            suite, documents = self.questions.metrics, self.questions.documents
            answer_scores = suite.score(name, list(replies.values()), context)
            figures |= suite.estimate(documents, answer_scores, {}, human={})
            answers = records_of(name, replies, documents, answer_scores, suite)
        given = [text for texts in by_seed for text in texts if not text.failed]
        lengths = self._lengths(given)
        row = Row(
            name,
            texts=sum(map(len, by_seed)),
            empty=sum(not text.continuation.strip() for text in given),
            mean_length=sum(lengths) / (len(given) or 1),
            metrics=figures,
            fitted=metrics.fitted(generations.row_fields.get("aims", ()), context),
            copies=generations.copies,
            parts={n: each.parts for n, each in sets.items() if each.parts},
            guards={n: each.estimate for n, each in sets.items() if n in metrics.guards},
            **{"cut_off": self._cut_off(lengths, generations.stopped), **generations.row_fields},
        )
        # Nothing is added until here, so that a row that fails leaves nothing behind.
        self.texts += records_of(name, generations.by_seed, self.documents, scores, metrics)
        self.rows.append(row)
        self.scores[name], self.sets[name] = scores, sets
        if answers:
            self._answers += answers
            self._answer_scores[name] = answer_scores
        if generations.spec:
            self._specs[name] = generations.spec
        if generations.unfinished:
            self._notes.append(
                f"{name}: {generations.unfinished} texts never finish their reasoning, and count "
                "as empty. Raise --max-new-tokens."
            )

    def unranked(self) -> dict[tuple[str, str], str]:
        """Return each row and column in which the row may not win, with a note that says why."""
        return unranked_cells(self.metrics, self.texts, self.scores, self.human, self.provisional)

    def compare(
        self,
        record: Mapping[str, Any],
        notes: Sequence[str],
        fit_size: int | None,
        failures: Mapping[str, str],
    ) -> Results:
        """Test the rows against each other, and return the finished table.

        Args:
            record: The settings as they took effect.
            notes: Sentences to print under the table.
            fit_size: The number of examples that the systems learnt from, for the human floor.
            failures: The error of each system that has no row.
        """
        metrics, context, unranked = self.metrics, self.context, self.unranked()
        rankings = [
            rank(metrics, self.scores, self.human, self.documents, unranked, context, self.sets),
            self._rank_answers(),
        ]
        suites = [metrics, *([self.questions.metrics] if self.questions else [])]
        shown = {name: metric for suite in suites for name, metric in suite.shown.items()}
        rows, verdict = self._finished(rankings, shown)
        fit_share = (fit_size or len(self.examples)) / len(self.examples)
        floors = metrics.human_floors(self.human, self.documents, fit_share) if self.human else {}
        # `human_floor` is that of a built-in distance, if the table has one.
        main = min(
            floors, key=lambda name: not metrics.shown[name].identity.is_built_in, default=""
        )
        columns = {name: suite.describe(name, context) for suite in suites for name in suite.shown}
        signature = self._signature(record, columns)
        found: dict[str, Any] = {"decoders": self._specs} if self._specs else {}
        if self.questions:
            found["questions"] = len(self.questions.examples)
        return Results(
            signature="|".join(f"{k}={v}" for k, v in signature.items() if v is not False),
            human_floor=floors.get(main),
            floors=floors,
            rows=rows,
            columns=columns,
            settings={**record, **found, "documents": len(set(self.documents))},
            versions=versions(),
            examples=digest([signature[k] for k in ("examples", "tokenizer", "max-new-tokens")]),
            notes=[
                *dict.fromkeys(unranked.values()),
                *self._notes,
                *notes,
                *failure_notes(failures),
                *self._notes_of_plugins(shown),
                *dict.fromkeys(note for ranking in rankings for note in ranking.notes),
            ],
            comparisons=[test for ranking in rankings for test in ranking.comparisons],
            texts=self.texts,
            failures=failures,
            verdict=verdict,
            answers=self._answers,
        )

    def evidence(self) -> Evidence:
        """Return the rows' figures, flaws and tests, without finishing the table."""
        metrics, unranked = self.metrics, self.unranked()
        tests = compare(metrics, self.scores, self.human, self.documents, unranked, self.sets)
        return Evidence(self._with_flaws(self.rows), metrics.shown, tests)

    def _with_flaws(self, rows: Sequence[Row]) -> list[Row]:
        flaws = flaws_of_rows(self.metrics, self.sets, self.texts, self.provisional)
        return [replace(row, flaws=flaws.get(row.name, [])) for row in rows]

    def _rank_answers(self) -> RankedRows:
        if not (questions := self.questions):
            return RankedRows()
        scores = self._answer_scores
        return rank(questions.metrics, scores, None, questions.documents, (), self.context)

    def _finished(
        self, rankings: Sequence[RankedRows], metrics: Mapping[str, Metric]
    ) -> tuple[list[Row], Verdict | None]:
        """Give the rows their marks, profiles and flaws, and reach the verdict."""
        traits = [name for name, metric in metrics.items() if metric.role == "trait"]
        profile = profiles(self.texts, traits) if traits and self.human else {}
        rows = [
            replace(
                row,
                standings={
                    n: x for r in rankings for n, x in r.standings.get(row.name, {}).items()
                },
                profile=profile.get(row.name),
            )
            for row in self.rows
        ]
        if not (self.metrics.guards and self.human is not None and self.scores):
            return rows, None
        tests = [test for ranking in rankings for test in ranking.comparisons]
        evidence = Evidence(self._with_flaws(rows), metrics, tests)
        return [evidence.rows.get(row.name, row) for row in rows], verdict_of(evidence)

    def _lengths(self, texts: Sequence[Text]) -> list[int]:
        """Count each text's tokens, as they were drawn if that is known."""
        own = [None if self.context.pinned_tokenizer else text.token_ids for text in texts]
        unknown = [text.continuation for text, ids in zip(texts, own, strict=True) if ids is None]
        counts = iter(self.context.tokenizer.count(unknown))
        return [next(counts) if ids is None else len(ids) for ids in own]

    def _cut_off(self, lengths: Sequence[int], stopped: Sequence[bool]) -> float | None:
        """Return the percentage of texts that ran into the limit, if they could end sooner."""
        limit = self.context.limit
        if limit == NO_LIMIT or not (self.context.request.stop_at_eos and lengths):
            return None
        return 100 * fmean(n >= limit or bool(known) for n, known in zip_longest(lengths, stopped))

    def _signature(
        self, record: Mapping[str, Any], columns: Mapping[str, Mapping[str, str]]
    ) -> dict[str, object]:
        """Return the facts that two tables must share for their figures to be comparable."""
        context, request = self.context, self.context.request
        chat = digest(request.system, *sorted(request.template_options.items()))[:8]
        asked = self.questions.examples if self.questions else ()
        compared = {n: {k: c[k] for k in ("signature", "direction")} for n, c in columns.items()}
        return {
            "daemon-eval": versions()["daemon-eval"],
            **record.get("generator", {}),
            "tokenizer": context.tokenizer_model.name,
            "examples": digest([(e.prompt, e.reference) for e in self.examples])[:8],
            "answers": bool(asked) and digest([(e.prompt, e.reference) for e in asked])[:8],
            "max-new-tokens": "none" if context.limit == NO_LIMIT else context.limit,
            "eos": "ends" if request.stop_at_eos else "suppressed",
            "chat": request.chat and chat,
            "metrics": digest(compared)[:8],
        }

    def _notes_of_plugins(self, metrics: Mapping[str, Metric]) -> list[str]:
        shown, warned = metrics.items(), self.context.cache.warnings
        notes = [f"{name}: {note}" for name, metric in shown for note in metric.notes(self.context)]
        notes += [f"Warning: {message}" for message in warned[:_MAX_WARNINGS]]
        if len(warned) > _MAX_WARNINGS:
            notes.append(f"There were {len(warned) - _MAX_WARNINGS} more warnings.")
        return notes
