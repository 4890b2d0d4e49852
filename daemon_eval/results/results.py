"""`Results` holds one table as plain data. Every report format is written from it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from daemon_eval.api.text import Estimate
from daemon_eval.results.folder import check_overwrite, copy_to_top, intact_copies
from daemon_eval.results.migrations import upgrade
from daemon_eval.results.profile import Profile
from daemon_eval.results.saved_fit import SavedFit
from daemon_eval.util.digest import digest
from daemon_eval.util.errors import UserError
from daemon_eval.util.storage import FORMAT, check_format, to_json, write_atomically

if TYPE_CHECKING:
    from pandas import DataFrame

RUN_FILES = ("texts.jsonl", "report.html", "results.json")
OPTIONAL_TEXT_KEYS = ("uncut", "uncut_reference", "failed")
_DAMAGED = (OSError, ValueError, LookupError, TypeError, RecursionError)


@dataclass(frozen=True)
class Floor:
    """The distance between two samples of human text, which no decoder can expect to beat.

    Attributes:
        mean: The mean distance over resamples of the documents, in table units.
        p95: The distance that 95% of those resamples stay under.
    """

    mean: float
    p95: float


@dataclass(frozen=True)
class Perplexity:
    """A decoder's perplexity on the human texts. Lower is better.

    A decoder that knows its exact perplexity has it as both `ebm` and `sir_bound`.

    Attributes:
        base: The perplexity under the base model.
        ebm: The perplexity under the decoder's energy-based model. This estimate is optimistic.
        sir_bound: A pessimistic bound on the perplexity of the resampling that really decodes.
        gain: The nats per text that the decoder gains over the base model, by that bound.
    """

    base: Estimate
    ebm: Estimate
    sir_bound: Estimate
    gain: Estimate


@dataclass(frozen=True)
class Tuning:
    """How a row's decoder was chosen from a grid, on the fitting examples.

    Attributes:
        metric: The SPEC of the metric that decided.
        figures: That metric's value for each point of the grid, by SPEC. It is None if missing.
        generated_tokens: The tokens that were generated to fit and try all the points.
        seconds: The time that fitting, trying and scoring all the points took.
        notes: A sentence for each point that had a flaw or was not ranked, which says why.
        prompts: The number of prompts that each point was tried on, by SPEC. Its figure is for
            those. Runs from before release 0.4.0 lack it, and tried every point on all.
        budget: The most texts that any of the run's grids could spend.
        by_verdict: Whether the verdict's rule decided, which passes over flawed settings.
    """

    metric: str
    figures: Mapping[str, float | None]
    generated_tokens: int
    seconds: float
    notes: Sequence[str] = ()
    prompts: Mapping[str, int] = field(default_factory=dict)
    budget: int | None = None
    by_verdict: bool = False


@dataclass(frozen=True)
class Comparison:
    """A paired test of two rows in one column.

    Attributes:
        metric: The column, as a key of `Results.columns`.
        a: The name of one row.
        b: The name of the other row.
        difference: How much worse `a` does than `b`, in table units. It is negative if `a` wins.
        p: The larger of the p-values of the permutation test and the bootstrap. For a set metric,
            it is that of a jackknife t-test, under the featuriser that gives the largest.
        adjusted_p: The p-value after Holm's correction. A column that the verdict can use is
            corrected on its own, as are the traits together, and the other columns together. The
            difference is significant if this is at most 0.05.
        prompts_needed: About how many prompts would make a difference of this size significant
            four times in five. It is None if the rows are level, or featurisers clearly disagree.
    """

    metric: str
    a: str
    b: str
    difference: float
    p: float
    adjusted_p: float
    prompts_needed: int | None = None


@dataclass(frozen=True)
class Verdict:
    """Which rows are nearest to human text, of those with no flaw.

    Attributes:
        best: The rows that can be recommended, and that the tests cannot tell apart, nearest
            first. It is empty if no row can be recommended.
        text: The sentences that are printed under the table.
    """

    best: Sequence[str]
    text: str


Standing = Literal["best", "tied"]


@dataclass(frozen=True)
class Row:
    """The figures of one system, or of the human texts.

    Attributes:
        name: The row's label, which is unique in its table. The human row is `reference`.
        texts: The number of texts, over all seeds.
        empty: The number of texts that hold nothing but whitespace.
        mean_length: The mean length of the scored texts, in tokens.
        metrics: The figure in each column, by the keys of `Results.columns`. A column may be
            absent, as one that compares with the references is from the human row.
        generated_tokens: The tokens that decoding cost, discarded candidates included. It is None
            for texts that were not generated in a run.
        seconds: The time that decoding took, without loading or fitting. It is None likewise.
        model: The model that generated the texts, if that is known.
        aims: The SPECs of the metrics that the decoder was fitted, tuned or picked for.
        fitted: The columns that `aims` touch, which are no independent evidence for this row.
        perplexity: The decoder's perplexity on the human texts, if it has a finite one.
        fit: The decoder's fit, if it has one.
        tuning: How the decoder was chosen, if it won a grid.
        standings: The columns in which no row beats this one. The value is `best` if this row
            beats every other ranked row, and `tied` otherwise.
        kl: A trained model's KL divergence from the run's model, in nats per text.
        parts: For a column that is measured in several ways, the figure of each way by its name,
            such as `parts["mmd"]["gpt2"]`.
        guards: The figure of each guard that the verdict checked, by the guard's SPEC.
        flaws: Why the verdict passes over this row, as in "is off the prompt".
        profile: How its texts differ from the human ones, if the table has traits.
        cut_off: The percentage of its texts that ran into the length limit. It is None where
            texts may not end sooner, as on documents, or where there is no limit.
        copies: The number of seeds that each text stands for, if the decoder is not random.
    """

    name: str
    texts: int
    empty: int
    mean_length: float
    metrics: Mapping[str, Estimate]
    generated_tokens: int | None = None
    seconds: float | None = None
    model: str | None = None
    aims: Sequence[str] = ()
    fitted: Sequence[str] = ()
    perplexity: Perplexity | None = None
    fit: SavedFit | None = None
    tuning: Tuning | None = None
    standings: Mapping[str, Standing] = field(default_factory=dict)
    kl: Estimate | None = None
    parts: Mapping[str, Mapping[str, Estimate]] = field(default_factory=dict)
    guards: Mapping[str, Estimate] = field(default_factory=dict)
    flaws: Sequence[str] = ()
    profile: Profile | None = None
    cut_off: float | None = None
    copies: int = 1


@dataclass(frozen=True, repr=False)
class Results:
    """One table, with the texts and the settings behind it.

    Printing it shows the tables, and `results[name]` gives the `Row` of that name. A figure is in
    table units, which are those that are printed, such as percent.

    Each value of `columns` has these keys:

    - `heading`: the text above the column, such as `Δref`.
    - `direction`: `higher` or `lower` if that is better, or `human` if nearer the humans is.
    - `signature`: the metric's full SPEC and a hash. Figures compare only where it is equal.
    - `description`: the metric's summary. Runs from before release 0.4.0 lack it.
    - `axis`: `x` or `y`, only for a metric that is drawn in the trade-off chart.
    - `parts`: the metrics that a distance is made of, joined by `", "`. Others lack it.
    - `role`: `nearness`, `accuracy` or `trait`, only for a metric that has that `Metric.role`.
    - `unit`: the unit of the figures, such as `%`, only for a metric that declares one.
    - `floor`: the figure that other human text gets, only for a metric that has a `Metric.floor`.

    Each entry of `texts` has these keys:

    - `row`: the name of the text's row.
    - `seed`: the seed that drew the text, or None if it was not drawn in a run.
    - `example`: the prompt's number, from 0, which is the same in every row.
    - `document`: a hash of the document that the prompt came from.
    - `prompt`, `text`, `reference`: the prompt, its continuation and the human continuation, as
      they were scored. The reference is None if there is none.
    - `messages`: the prompt's turns. It is there only if the prompt is a `Conversation`.
    - `columns`: the other fields of the example's row in the data.
    - `token_ids`: the generating model's tokens for the text, or None if they are not known.
    - `scores`: each per-text metric's value in raw units, or None where it has no value.
    - `shown`: the same values in table units, without those that are None.
    - `uncut`, `uncut_reference`: the text or the reference before `score` cut it or put a space
      before it. Each is there only if it differs.
    - `failed`: True if the system gave no text. It is there only then.

    Attributes:
        signature: A line of the versions and settings that the figures depend on, to quote with
            them. A merged table has a line for each run.
        human_floor: The floor of Δref, or else of the first other distance, if there is one.
        rows: The rows in order. The first is `reference`, if there are human texts.
        columns: A description of each column in order, by its metric's SPEC.
        settings: The settings as they took effect. `model`, `metrics`, `max_new_tokens` and
            `documents` (their number) are always there, and a run adds `seeds` and others.
        versions: The versions of daemon-eval and of its main libraries, by package.
        examples: A hash of the examples and their length. Runs that share it can share a table.
        notes: Sentences to print under the table, with the warnings that plugins gave.
            `metric_block` adds the legend and the caveats of single figures.
        comparisons: The tests behind the rows' `standings`. A merged table has none.
        texts: A record of every text of every row.
        failures: The error of each decoder that has no row, by the decoder's name.
        floors: The human floor of each column that is a distance from human text.
        verdict: Which rows to choose. It is None without human texts or a column such as `mmd`,
            and in a merged table.
        answers: A record of every reply to the questions of `--answers`, like those of `texts`.
            Its `reference` is the answer. In `texts.jsonl` each has the further key `question`.
    """

    signature: str
    human_floor: Floor | None
    rows: Sequence[Row]
    columns: Mapping[str, Mapping[str, str]]
    settings: Mapping[str, Any]
    versions: Mapping[str, str]
    examples: str
    notes: Sequence[str] = ()
    comparisons: Sequence[Comparison] = ()
    texts: Sequence[Mapping[str, Any]] = ()
    failures: Mapping[str, str] = field(default_factory=dict)
    floors: Mapping[str, Floor] = field(default_factory=dict)
    verdict: Verdict | None = None
    answers: Sequence[Mapping[str, Any]] = ()

    def __getitem__(self, name: str) -> Row:
        return {row.name: row for row in self.rows}[name]

    def to_json(self) -> str:
        """Return the content of `results.json`, which is everything but `texts` and `answers`."""
        summary = {name: x for name, x in vars(self).items() if name not in ("texts", "answers")}
        return to_json({"format": FORMAT, **summary}, indent=1)

    # Sphinx evaluates this annotation unless it is quoted, and pandas is slow to import.
    def to_dataframe(self, intervals: bool = False) -> "DataFrame":  # noqa: UP037
        """Return the table as a pandas data frame, with each row's length and cost.

        Args:
            intervals: Whether to add the columns `NAME low` and `NAME high` for each metric.
        """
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
        """Store the figures, the texts, the fits and the HTML report.

        Args:
            folder: The output folder. The files at its top are replaced by this run's.

        Returns:
            The subfolder under `runs/` that keeps this run, and is never overwritten.
        """
        check_overwrite(folder)
        # The answers come first, so that a file that is cut short always lacks a text.
        records = [*({**each, "question": True} for each in self.answers), *self.texts]
        files = {
            "texts.jsonl": "".join(to_json(record) + "\n" for record in records),
            **{f"fit-{n}.json": to_json(r.fit, indent=1) for n, r in enumerate(self.rows) if r.fit},
            "results.json": self.to_json() + "\n",
        }
        subfolder = Path(folder) / "runs" / digest(files)[:12]
        # The figures are safe on disk before the page is drawn.
        for name, content in files.items():
            write_atomically(subfolder / name, content)
        if not (subfolder / "report.html").exists():
            from daemon_eval.reporting.page import render

            write_atomically(subfolder / "report.html", render([self]))
        copy_to_top(Path(folder), subfolder, RUN_FILES)
        return subfolder

    @classmethod
    def load(cls, folder: str | Path) -> Results:
        """Open a stored run. If the folder's files are cut short, their whole copy is opened.

        Args:
            folder: A run's output folder, or one of its subfolders under `runs/`.

        Raises:
            UserError: The folder holds no whole run, or one in a newer format.
        """
        try:
            return cls._load_whole(Path(folder))
        except _DAMAGED:
            pass
        copies = intact_copies(Path(folder), ("results.json", "texts.jsonl"))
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
    def _load_whole(cls, folder: Path) -> Results:
        from pydantic import TypeAdapter

        path = folder / "results.json"
        summary = json.loads(written := path.read_bytes())
        check_format(summary["format"], folder)
        texts, answers = list[Any](), list[Any]()
        for record in map(json.loads, (folder / "texts.jsonl").read_bytes().splitlines()):
            (answers if dict.pop(record, "question", False) else texts).append(record)
        if path.read_bytes() != written:  # Another run has just ended in this folder.
            return cls._load_whole(folder)
        if len(texts) != sum(row["texts"] for row in summary["rows"]):
            raise ValueError("texts.jsonl does not hold every text")
        upgrade(summary, texts[0]["scores"])
        return TypeAdapter(cls).validate_python({**summary, "texts": texts, "answers": answers})

    def __repr__(self) -> str:
        from daemon_eval.reporting.terminal import render

        return render(self)

    def _repr_html_(self) -> str:
        from daemon_eval.reporting.page import render_tables

        return render_tables(self)
