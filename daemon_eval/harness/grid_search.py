"""A grid search finds a decoder's best setting on the fitting examples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from daemon_eval.api.example import Example
from daemon_eval.api.text import Estimate, Text
from daemon_eval.harness import halving
from daemon_eval.harness.decoder_run import DecoderRun
from daemon_eval.harness.evidence import Evidence
from daemon_eval.harness.metric_suite import MetricSuite
from daemon_eval.harness.system import Generations
from daemon_eval.harness.table_builder import TableBuilder
from daemon_eval.harness.unranked import too_short
from daemon_eval.runtime.context import RunContext
from daemon_eval.stats.significance import ALPHA


@dataclass
class Trial:
    """One setting, with what it has written so far.

    Attributes:
        figure: Its latest figure in the deciding column.
        note: Why it could not win, if it had a flaw or was not ranked.
    """

    run: DecoderRun
    texts: Sequence[Text] = ()
    tokens: int = 0
    figure: float | None = None
    note: str | None = None

    def extend(self, examples: Sequence[Example], context: RunContext) -> None:
        """Write a text for each of the examples that has none yet."""
        # The seed is new, or a fitted decoder would be judged on the very candidates of its fit.
        seed, run = context.request.seed + 1, replace(self.run, with_perplexity=False)
        new = run.generate(examples[len(self.texts) :], context, [seed])
        self.texts = [*self.texts, *new.by_seed[seed]]
        self.tokens += new.row_fields["generated_tokens"]


def search(
    trials: Sequence[Trial],
    examples: Sequence[Example],
    suite: MetricSuite,
    budget: int,
    context: RunContext,
) -> Trial | None:
    """Return the best trial, or None if none has a figure. The suite's first column decides."""
    column, sizes, left = next(iter(suite.shown)), halving.round_sizes(len(examples)), budget
    for at, size in enumerate(sizes):
        first, is_last = examples[:size], size == len(examples)
        references = [example.as_text() for example in first]
        table = TableBuilder(suite, first, context, references, provisional=not is_last)
        for trial in trials:
            left -= size - len(trial.texts)
            trial.extend(first, context)
            table.score(trial.run.name, Generations({None: trial.texts}))
        evidence = table.evidence()
        named = dict(zip(evidence.rows, trials, strict=True))
        ranked = _ranked(named, table, evidence, column)
        if is_last:
            return named[ranked[0]] if ranked else None
        if ranked:  # A metric such as MAUVE has no figure for few prompts.
            sound = [name for name in ranked if not named[name].note] or ranked
            kept = _promising(sound, evidence, column, halving.affordable(left, sizes[at:]))
            if len(trials := [named[name] for name in kept]) == 1:
                return trials[0]
    return None


def _ranked(
    named: dict[str, Trial], table: TableBuilder, evidence: Evidence, column: str
) -> list[str]:
    """Record each trial's figure and flaws, and return the names of those measured, best first."""
    unranked, short = table.unranked(), too_short(table.texts, table.provisional)
    for name, trial in named.items():
        row = evidence.rows[name]
        trial.figure = row.metrics.get(column, Estimate(None)).value
        flawed = f"{name} {' and '.join(row.flaws)}." if row.flaws else None
        trial.note = unranked.get((name, column), flawed)
    if column not in evidence.metrics:
        return []
    # A flawed setting wins only if all are flawed, and one with short texts comes last.
    ordered = evidence.ordered(list(named), column)
    return sorted(ordered, key=lambda name: (name in short, bool(named[name].note)))


def _promising(rows: Sequence[str], evidence: Evidence, column: str, most: int) -> list[str]:
    """Choose the rows for the next round from these, which are in order."""
    anchors, doubtful = list[str](), set[str]()
    if accuracy := evidence.accuracy:
        # The most accurate row stays, since the others are judged against it.
        anchors = evidence.ordered(rows, accuracy)[:1]
        tests = {row: evidence.test(row, anchor, accuracy) for anchor in anchors for row in rows}
        doubtful = {row for row, test in tests.items() if test and test.p <= ALPHA}
    # A row that may yet prove less accurate must not push out one that will not.
    safe = [row for row in rows if row not in doubtful]
    unbeaten = [row for row in rows if not evidence.beaten_by(row, safe, column)]
    return [*dict.fromkeys([*anchors, *sorted(unbeaten, key=doubtful.__contains__)])][:most]
