"""What a run finds, as plain data."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from daemon_eval.api.text import Estimate
from daemon_eval.results.folder import check_free, show_at_top, whole_copies
from daemon_eval.results.migrations import upgrade
from daemon_eval.results.saved_fit import SavedFit
from daemon_eval.util.digest import digest
from daemon_eval.util.errors import UserError
from daemon_eval.util.storage import FORMAT, check_format, to_json, write_atomically

if TYPE_CHECKING:
    from pandas import DataFrame

AT_THE_TOP = ("texts.jsonl", "report.html", "results.json")
OPTIONAL_KEYS = ("uncut", "uncut_reference", "failed")  # of a stored text
_DAMAGED = (OSError, ValueError, LookupError, TypeError, RecursionError)


@dataclass(frozen=True)
class Floor:
    mean: float
    p95: float


@dataclass(frozen=True)
class Perplexity:
    base: Estimate
    ebm: Estimate
    sir_bound: Estimate
    gain: Estimate  # nats per text over the base model, by the bound


@dataclass(frozen=True)
class Tuning:
    metric: str
    figures: Mapping[str, float | None]  # for each point of the grid, on the fitting split
    generated_tokens: int
    seconds: float
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Comparison:
    metric: str
    a: str
    b: str
    difference: float  # in table units, and below zero where `a` does better
    p: float
    adjusted_p: float  # by Holm's method, over all of a table's comparisons


Standing = Literal["best", "tied"]


@dataclass(frozen=True)
class Row:
    name: str
    texts: int
    empty: int
    mean_length: float  # in tokens
    metrics: Mapping[str, Estimate]
    generated_tokens: int | None = None
    seconds: float | None = None
    model: str | None = None  # that generated it, if that is known
    aims: Sequence[str] = ()  # the metrics that it was fitted, tuned or picked for
    fitted: Sequence[str] = ()  # the columns that those touch
    perplexity: Perplexity | None = None
    fit: SavedFit | None = None
    tuning: Tuning | None = None
    standings: Mapping[str, Standing] = field(default_factory=dict)  # by column
    kl: Estimate | None = None  # from the run's model, in nats per text


@dataclass(frozen=True, repr=False)
class Results:
    signature: str
    human_floor: Floor | None  # Δref's, or else that of the first other distance
    rows: Sequence[Row]
    columns: Mapping[str, Mapping[str, str]]  # each one's signature and direction
    settings: Mapping[str, Any]
    versions: Mapping[str, str]
    examples: str  # a hash: runs that share it can share a table
    notes: Sequence[str] = ()
    comparisons: Sequence[Comparison] = ()
    texts: Sequence[Mapping[str, Any]] = field(default=())  # each continuation, with its scores
    failures: Mapping[str, str] = field(default_factory=dict)  # why a decoder has no row
    floors: Mapping[str, Floor] = field(default_factory=dict)  # of each column that is a distance

    def __getitem__(self, name: str) -> Row:
        return {row.name: row for row in self.rows}[name]

    def to_json(self) -> str:
        summary = {name: value for name, value in vars(self).items() if name != "texts"}
        return to_json({"format": FORMAT, **summary}, indent=1)

    def to_dataframe(self, intervals: bool = False) -> "DataFrame":
        from pandas import DataFrame

        ends = {"": "value", " low": "low", " high": "high"} if intervals else {"": "value"}
        records = [
            {
                **{
                    name + suffix: getattr(row.metrics.get(name), end, None)
                    for name in self.columns
                    for suffix, end in ends.items()
                },
                **{n: getattr(row, n) for n in ("mean_length", "generated_tokens", "seconds")},
            }
            for row in self.rows
        ]
        return DataFrame(records, index=[row.name for row in self.rows], dtype=float)

    def save(self, folder: str | Path) -> Path:
        """At the top of the folder, and in the one returned, where no other run overwrites it."""
        check_free(folder)
        files = {
            "texts.jsonl": "".join(to_json(text) + "\n" for text in self.texts),
            **{f"fit-{n}.json": to_json(r.fit, indent=1) for n, r in enumerate(self.rows) if r.fit},
            "results.json": self.to_json() + "\n",
        }
        own = Path(folder) / "runs" / digest(files)[:12]
        # The figures are safe on disk before the page is drawn.
        for name, content in files.items():
            write_atomically(own / name, content)
        if not (own / "report.html").exists():
            from daemon_eval.reporting.page import render

            write_atomically(own / "report.html", render([self]))
        show_at_top(Path(folder), own, AT_THE_TOP)
        return own

    @classmethod
    def load(cls, folder: str | Path) -> "Results":
        """Open a stored run. If the folder's files are cut short, their whole copy is opened."""
        try:
            return cls._load_whole(Path(folder))
        except _DAMAGED:
            pass
        copies = whole_copies(Path(folder), ("results.json", "texts.jsonl"))
        if len(copies) > 1:
            raise UserError(
                f"The files in {folder} are cut short, and could be those of any of "
                f"{', '.join(map(str, copies))}. Give one of those folders."
            )
        try:
            return cls._load_whole(copies[0] if copies else Path(folder))
        except _DAMAGED as error:
            if Path(folder, "results.json").exists():
                raise UserError(
                    f"{folder} holds no finished run that is whole: results.json or texts.jsonl "
                    "is damaged, with no copy under runs/. Run its command again."
                ) from error
            raise UserError(
                f"{folder} holds no finished run. Give the folder that a run had as its --out."
            ) from error

    @classmethod
    def _load_whole(cls, folder: Path) -> "Results":
        from pydantic import TypeAdapter

        path = folder / "results.json"
        summary = json.loads(written := path.read_bytes())
        check_format(summary["format"], folder)
        texts = list(map(json.loads, (folder / "texts.jsonl").read_bytes().splitlines()))
        if path.read_bytes() != written:  # another run has just ended in this folder
            return cls._load_whole(folder)
        if len(texts) != sum(row["texts"] for row in summary["rows"]):
            raise ValueError("texts.jsonl does not hold every text")
        upgrade(summary, texts[0]["scores"])
        return TypeAdapter(cls).validate_python({**summary, "texts": texts})

    def __repr__(self) -> str:
        from daemon_eval.reporting.terminal import render

        return render(self)

    def _repr_html_(self) -> str:
        from daemon_eval.reporting.page import render_tables

        return render_tables(self)
