"""`run`: one model on one corpus."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from daemon_eval.corpus.side import DEFAULT_SIZE
from daemon_eval.digest import digest
from daemon_eval.errors import UserError
from daemon_eval.harness import finished
from daemon_eval.harness.columns import Columns
from daemon_eval.harness.contestant import Contestant
from daemon_eval.harness.failures import Failures, raise_any
from daemon_eval.harness.folder import check_free, show_at_top
from daemon_eval.harness.results import AT_THE_TOP, Results
from daemon_eval.harness.settings import Settings, complete, named_constraints
from daemon_eval.harness.setup import open_context, read_split, specs
from daemon_eval.harness.sweep import Entrant, entrants
from daemon_eval.harness.table import Table
from daemon_eval.sources import hash_harness
from daemon_eval.storage import to_json


def run(**given: Unpack[Settings]) -> Results:
    """Fit the decoders that need it, decode held-out prompts, and score them against the humans."""
    one = Run(given)
    results = one.execute()
    raise_any([one.failures], results)
    return results


class Run:
    """Making one checks everything, and loads no weights.

    A training reads up to `training_size` fitting examples, and may have `teachers`, with no row.
    """

    def __init__(
        self, given: Settings, training_size: int | None = None, teachers: Sequence[Any] = ()
    ) -> None:
        settings = self.settings = complete(given)
        self.out = None if settings["out"] is None else Path(settings["out"])
        check_free(self.out)
        context = open_context(settings, named=named_constraints(given))
        self.seeds, self.failures = _seeds(settings), Failures()
        self.columns = Columns(specs(context.registry, "metric", settings["metrics"]), context)
        self.entrants = entrants(settings["decoders"], settings["tune"], context)
        self.teachers = [Contestant.enter(each, context) for each in teachers]
        self.saved = [each.saved for each in (*self.contestants, *self.teachers) if each.saved]
        fits = bool(training_size) or any(each.needs_fitting_text for each in self.entrants)
        if "constraints" in given and not fits:
            for saved in self.saved:
                saved.check_constraints(context)
        seen = {document for saved in self.saved for document in saved.documents}
        seen = seen.union(*(each.decoder.seen_documents() for each in self.contestants))
        with context.tokenizer_model.cached_if_offline():
            self.context, self.split = read_split(
                context, settings, fits, True, seen, training_size or DEFAULT_SIZE
            )
            self.finished = None
            # A plugin may be unable to say what it depends on where its check would refuse it.
            with suppress(Exception):
                self.finished = self.out and finished.recall(self.out, self._key(), self.context)
            if not self.finished:  # a finished run has passed these very checks
                for entrant in self.entrants:
                    entrant.check(self.columns, self.context)
                self.columns.check(self.context)

    @property
    def contestants(self) -> list[Contestant]:
        return [each for entrant in self.entrants for each in entrant.grid]

    @property
    def metrics(self) -> list[str]:
        """The columns, their parts, and what the grids are tuned for."""
        tuned = [self.columns.only(each.tune, self.context) for each in self.entrants if each.tune]
        return [name for columns in (self.columns, *tuned) for name in columns.metrics]

    def put_first(self, contestants: Sequence[Contestant]) -> None:
        """Rows that could not be checked when the run was made."""
        for contestant in contestants:
            contestant.check(self.context)
        self.entrants[:0] = [Entrant(each.name, [each]) for each in contestants]
        self.finished = None

    def execute(self) -> Results:
        """Without the rows that `failures` then names."""
        if self.out and self.finished:
            results, own = self.finished
            show_at_top(self.out, own, AT_THE_TOP)
            return results
        with self.context.work.executor, self.context.tokenizer_model.cached_if_offline():
            if self.out is None:
                return self._compute()
            key, results = self._key(), self._compute()
            own = results.save(self.out)
            # A file that a plugin depends on may have changed during the run.
            if not results.failures and key == self._key():
                fits = [each.saved for each in self.contestants if each.saved]
                finished.remember(self.out, key, own, fits, self.context)
            return results

    def _compute(self) -> Results:
        context, failures, ready = self.context, self.failures, []
        for entrant in self.entrants:
            entrant.check_tunable(self.split.fit, context)
        # All fits come first, since one may yet refuse its targets.
        for entrant in self.entrants:
            with failures.of(entrant.name):
                ready.append(entrant.prepare(self.split.fit, self.columns, context))
        table, decoders = Table(self.columns, self.split.evaluation, context), {}
        for contestant, tuning in ready:
            with failures.of(contestant.name):
                table.add_decoder(contestant, self.seeds, tuning=tuning)
                decoders[table.rows[-1].name] = contestant.decoder.identity.spec
        fit_size = len(self.split.fit) or max((each.prompts for each in self.saved), default=None)
        record = {**self._record(), "decoders": decoders}
        notes = [*self.split.remarks, *failures.notes]
        results = table.results(record, notes, fit_size or self.settings["fit_size"])
        return replace(results, failures=failures.messages)

    def _key(self) -> str:
        """A hash of all that the results follow from."""
        context = self.context
        facts = [
            hash_harness(),
            [self._record(), self.settings["fit_size"], context.goals, self.split, self.saved],
            [(entrant.name, entrant.tune) for entrant in self.entrants],
            [context.tokenizer_model.tokenizer_revision, context.backend.signature(context)],
            [context.signature(context.metric(name)) for name in self.metrics],
            [context.signature(each.decoder) for each in self.contestants],
        ]
        return digest(to_json(facts))

    def _record(self) -> dict[str, Any]:
        """The settings as they took effect, in plain data."""
        context, split, given = self.context, self.split, dict(self.settings)
        as_given = (
            "preset",
            "tokenizer",
            "evaluator",
            "encoder",
            "max_new_tokens",
            "system",
            "template_options",
            "seed",
        )
        return {
            **{name: given[name] for name in as_given},
            **{n: str(given[n]) for n in ("data", "eval_data") if isinstance(given[n], str | Path)},
            "model": context.model.name,
            "backend": context.backend_spec,
            "generator": {
                **context.backend.depends_on(context),
                "seed": ",".join(map(str, self.seeds)),
            },
            "seeds": self.seeds,
            "metrics": list(self.columns.shown),
            "constraints": specs(context.registry, "metric", self.settings["constraints"]),
            "plugins": [str(path) for path in self.settings["plugins"]],
            "prompt_tokens": None if split.pairs else given["prompt_tokens"],
            "fit_size": len(split.fit),
            "eval_size": len(split.evaluation),
            "chat": context.request.chat,
            "skipped": split.skipped,
        }


def _seeds(settings: Settings) -> list[int]:
    wanted, first = settings["seeds"], settings["seed"]
    seeds = list(range(first, first + wanted) if isinstance(wanted, int) else dict.fromkeys(wanted))
    if not seeds:
        raise UserError("--seeds takes a count from 1, or a list such as 0,1,2.")
    return seeds
