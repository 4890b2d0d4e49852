"""The table builder scores each system's texts, and puts the rows together as results."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain, count
from typing import Any

from daemon_eval.api.example import Example
from daemon_eval.api.text import Text
from daemon_eval.harness.comparison import rank
from daemon_eval.harness.failures import failure_notes
from daemon_eval.harness.metric_suite import MetricSuite, Scores
from daemon_eval.harness.system import Generations
from daemon_eval.harness.unranked import unranked_cells
from daemon_eval.results.results import OPTIONAL_TEXT_KEYS, Results, Row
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
        human: The references' values for each text.
    """

    def __init__(
        self,
        metrics: MetricSuite,
        examples: Sequence[Example],
        context: RunContext,
        references: Sequence[Text],
    ) -> None:
        self.metrics, self.examples, self.context = metrics, examples, context
        self.documents = [example.document for example in examples]
        self.rows: list[Row] = []
        self.texts: list[dict[str, Any]] = []
        self.scores: dict[str, Scores] = {}
        self.human: Scores | None = None
        self._notes: list[str] = []
        self._specs: dict[str, str] = {}
        if references:
            self.score("reference", Generations({None: references}))
            self.human = self.scores.pop("reference")

    def score(self, name: str, generations: Generations) -> None:
        """Score a system's texts, and add its row. A name that is taken gets a number."""
        taken, numbered = {row.name for row in self.rows}, (f"{name} ({n})" for n in count(2))
        name = next(each for each in chain([name], numbered) if each not in taken)
        metrics, context, by_seed = self.metrics, self.context, list(generations.by_seed.values())
        scores = metrics.score(name, by_seed, context)
        given = [text for texts in by_seed for text in texts if not text.failed]
        row = Row(
            name,
            texts=sum(map(len, by_seed)),
            empty=sum(not text.continuation.strip() for text in given),
            mean_length=self._tokens_in(given) / (len(given) or 1),
            metrics=metrics.estimate(name, by_seed, self.documents, scores, self.human, context),
            fitted=metrics.fitted(generations.row_fields.get("aims", ()), context),
            **generations.row_fields,
        )
        # Nothing is added until here, so that a row that fails leaves nothing behind.
        self.texts += self._records(name, generations, scores)
        self.rows.append(row)
        self.scores[name] = scores
        if generations.spec:
            self._specs[name] = generations.spec
        if generations.unfinished:
            self._notes.append(
                f"{name}: {generations.unfinished} texts never finish their reasoning, and count "
                "as empty. Raise --max-new-tokens."
            )

    def unranked(self) -> dict[tuple[str, str], str]:
        """Return each row and column in which the row may not win, with a note that says why."""
        return unranked_cells(self.metrics, self.texts, self.scores, self.human)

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
        ranking = rank(metrics, self.scores, self.human, self.documents, unranked, context)
        fit_share = (fit_size or len(self.examples)) / len(self.examples)
        floors = metrics.human_floors(self.human, self.documents, fit_share) if self.human else {}
        # `human_floor` is that of a built-in distance, if the table has one.
        main = min(
            floors, key=lambda name: not metrics.shown[name].identity.is_built_in, default=""
        )
        columns = {name: metrics.describe(name, context) for name in metrics.shown}
        signature = self._signature(record, columns)
        decoders = {"decoders": self._specs} if self._specs else {}
        return Results(
            signature="|".join(f"{k}={v}" for k, v in signature.items() if v is not False),
            human_floor=floors.get(main),
            floors=floors,
            rows=[replace(row, standings=ranking.standings.get(row.name, {})) for row in self.rows],
            columns=columns,
            settings={**record, **decoders, "documents": len(set(self.documents))},
            versions=versions(),
            examples=digest([signature[k] for k in ("examples", "tokenizer", "max-new-tokens")]),
            notes=[
                *dict.fromkeys(unranked.values()),
                *self._notes,
                *notes,
                *failure_notes(failures),
                *self._notes_of_plugins(),
                *ranking.notes,
            ],
            comparisons=ranking.comparisons,
            texts=self.texts,
            failures=failures,
        )

    def _records(self, name: str, generations: Generations, scores: Scores) -> list[dict[str, Any]]:
        """Return the entries of `Results.texts` for one row."""
        records: list[dict[str, Any]] = []
        for seed, texts in generations.by_seed.items():
            for example, text in enumerate(texts):
                raw = {metric: values[len(records)] for metric, values in scores.items()}
                present = ((metric, value) for metric, value in raw.items() if value is not None)
                records.append(
                    {
                        "row": name,
                        "seed": seed,
                        "example": example,
                        "document": self.documents[example],
                        "prompt": text.prompt,
                        "reference": text.reference,
                        "text": text.continuation,
                        "columns": text.columns,
                        "token_ids": text.token_ids,
                        "scores": raw,
                        "shown": {n: self.metrics.per_text[n].display(x) for n, x in present},
                        **{key: x for key in OPTIONAL_TEXT_KEYS if (x := getattr(text, key))},
                    }
                )
        return records

    def _tokens_in(self, texts: Sequence[Text]) -> int:
        total, unknown = 0, []
        for text in texts:
            if self.context.pinned_tokenizer or text.token_ids is None:
                unknown.append(text.continuation)
            else:
                total += len(text.token_ids)
        return total + sum(self.context.tokenizer.count(unknown))

    def _signature(
        self, record: Mapping[str, Any], columns: Mapping[str, Mapping[str, str]]
    ) -> dict[str, object]:
        """Return the facts that two tables must share for their figures to be comparable."""
        context, request = self.context, self.context.request
        chat = digest(request.system, *sorted(request.template_options.items()))[:8]
        compared = {n: {k: c[k] for k in ("signature", "direction")} for n, c in columns.items()}
        return {
            "daemon-eval": versions()["daemon-eval"],
            **record.get("generator", {}),
            "tokenizer": context.tokenizer_model.name,
            "examples": digest([(e.prompt, e.reference) for e in self.examples])[:8],
            "max-new-tokens": "none" if context.limit == NO_LIMIT else context.limit,
            "eos": "ends" if request.stop_at_eos else "suppressed",
            "chat": request.chat and chat,
            "metrics": digest(compared)[:8],
        }

    def _notes_of_plugins(self) -> list[str]:
        shown, warned = self.metrics.shown.items(), self.context.cache.warnings
        notes = [f"{name}: {note}" for name, metric in shown for note in metric.notes(self.context)]
        notes += [f"Warning: {message}" for message in warned[:_MAX_WARNINGS]]
        if len(warned) > _MAX_WARNINGS:
            notes.append(f"There were {len(warned) - _MAX_WARNINGS} more warnings.")
        return notes
