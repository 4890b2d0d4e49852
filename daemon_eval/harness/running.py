"""`run`: one model on one corpus."""

from pathlib import Path
from typing import Any, Unpack

from daemon_eval.errors import UserError
from daemon_eval.harness.columns import Columns
from daemon_eval.harness.results import Results
from daemon_eval.harness.settings import Settings, complete
from daemon_eval.harness.setup import open_context, read_split, specs
from daemon_eval.harness.sweep import entrants
from daemon_eval.harness.table import Table


def run(**given: Unpack[Settings]) -> Results:
    """Fit the decoders that need it, decode held-out prompts, and score them against the humans."""
    return Run(given).execute()


class Run:
    """Making one checks everything, and loads no weights."""

    def __init__(self, given: Settings) -> None:
        settings = self.settings = complete(given)
        context = open_context(settings)
        self.seeds = _seeds(settings)
        self.columns = Columns(specs(context.registry, "metric", settings["metrics"]), context)
        self.entrants = entrants(settings["decoders"], settings["tune"], context)
        self.saved = [
            each.saved for entrant in self.entrants for each in entrant.grid if each.saved
        ]
        fits = any(entrant.needs_fitting_text for entrant in self.entrants)
        if "constraints" in given and not fits:
            for saved in self.saved:
                saved.check_constraints(context)
        seen = {document for saved in self.saved for document in saved.documents}
        self.context, self.split = read_split(context, settings, fits, evaluate=True, exclude=seen)
        for entrant in self.entrants:
            entrant.check(self.columns, self.context)
        self.columns.check(self.context)

    def execute(self) -> Results:
        # All fits come first, since one may yet refuse its targets.
        ready = [each.prepare(self.split.fit, self.columns, self.context) for each in self.entrants]
        table, decoders = Table(self.columns, self.split.evaluation, self.context), {}
        for contestant, tuning in ready:
            table.add_decoder(contestant, self.seeds, tuning=tuning)
            decoders[table.rows[-1].name] = contestant.decoder.identity.spec
        fit_size = len(self.split.fit) or max((each.prompts for each in self.saved), default=None)
        record = {**self._record(), "decoders": decoders}
        results = table.results(record, self.split.remarks, fit_size or self.settings["fit_size"])
        if self.settings["out"] is not None:
            results.save(self.settings["out"])
        return results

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
            "constraints": context.constraints,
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
