"""Files of judgments as one table, in which a higher value is always better."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from unicodedata import normalize

from pandas import DataFrame, Series, concat

from daemon_eval.corpus import ROW_FORMATS, Row, format_of, read_rows
from daemon_eval.errors import UserError, unknown
from daemon_eval.human.key import ANSWER_FIELDS, unblinded
from daemon_eval.human.mqm import is_wmt_table, penalties
from daemon_eval.human.tables import ITEM, NAMES, Kind, differs_within, tabled

Paths = str | Path | Sequence[str | Path]


@dataclass(frozen=True)
class Judgments:
    """A row for each. Besides the columns of `NAMES`, the table has these:

    `value`: 1, 0 or -1 for `a` against `b`, a rating's z-score, or minus the MQM penalty.
    `raw`: the rating or the penalty itself.
    `unit`: shared by the judgments of the same texts on the same trait.
    `cluster`: shared by the judgments that are not independent.
    """

    kind: Kind
    table: DataFrame
    notes: Sequence[str] = ()

    def groups(self) -> Iterator[tuple[str, "Judgments"]]:
        """By trait and by the chosen column, where there are several."""
        keys = [
            key for key in ("trait", "by") if key in self.table and self.table[key].nunique() > 1
        ]
        for names, table in self.table.groupby(keys, sort=False) if keys else ():
            yield ", ".join(name or "(blank)" for name in names), Judgments(self.kind, table)

    def agreed(self, tolerance: float) -> "Judgments":
        """Without the units on which annotators differ, ratings by more than `tolerance`."""
        units = self.table.groupby("unit")["raw"]
        spread = units.transform("max") - units.transform("min")
        disputed = spread > (0 if self.kind == "pairwise" else tolerance + 1e-9)
        if disputed.all():
            raise UserError("The annotators disagree on every item. Keep the disagreements.")
        dropped = self.table["unit"][disputed].nunique()
        note = (
            f"Dropped {dropped:,} of {units.ngroups:,} items, with {disputed.sum():,} judgments, "
            "on which annotators disagree."
        )
        return replace(self, table=self.table[~disputed], notes=[*self.notes, note])


def read_judgments(
    files: Paths,
    keys: Paths = (),
    *,
    trait: str | None = None,
    by: str | None = None,
    cluster: str | None = None,
    weights: Mapping[str, float] | None = None,
    encoding: str = "utf-8",
) -> Judgments:
    """Raters' answers to a sheet, pairwise judgments, ratings or MQM spans: one kind at a time."""
    batches, notes = _batches(_files(files), _paths(keys), encoding)
    chosen = {role: name for role, name in {"by": by, "cluster": cluster}.items() if name}
    kinds, tables = zip(*(tabled(rows, chosen) for rows in batches), strict=True)
    if len(set(kinds)) > 1:
        raise UserError(
            f"The files mix {' and '.join(sorted(set(kinds)))}. Give one kind at a time."
        )
    kind, table = kinds[0], concat(tables, ignore_index=True)
    _respell(table, notes)
    if kind == "mqm":
        table = penalties(table, weights or {})
    elif weights:
        raise UserError("--weight is for MQM error spans, and these are not. Leave it out.")
    if trait is not None:
        if trait not in (traits := set(table["trait"]) - {""}):
            raise unknown("trait", trait, traits)
        table = table[table["trait"] == trait]
    if blank := int(table["value"].isna().sum()):
        also = ", or that set a system against itself" * (kind == "pairwise")
        notes.append(f"Left out {blank:,} rows that have no answer{also}.")
    table = _identified(table.dropna(subset="value"))
    if kind == "ratings":
        table = _normalised(table, notes)
    elif kind == "mqm":
        table["value"] = -table["raw"]
    if table.empty:
        raise UserError(" ".join(["No judgment can be used.", *notes]))
    return Judgments(kind, table, notes)


def _files(files: Paths) -> list[Path]:
    """Each once. A folder stands for the tables in it."""
    found: dict[Path, Path] = {}
    for path in _paths(files):
        if not path.exists():
            raise UserError(f"There is no file or folder {path}. Check the path.")
        if (path / "results.json").exists():
            raise UserError(f"{path} is a run. Give the raters' files, and the run as --key.")
        inside = (p for p in sorted(path.glob("[!.]*")) if format_of(p) in ROW_FORMATS)
        found |= {each.resolve(): each for each in (inside if path.is_dir() else [path])}
    return list(found.values())


def _paths(given: Paths) -> list[Path]:
    return [
        Path(each).expanduser() for each in ([given] if isinstance(given, str | Path) else given)
    ]


def _batches(
    files: Sequence[Path], keys: Sequence[Path], encoding: str
) -> tuple[list[list[Row]], list[str]]:
    """The rows of each file from elsewhere, and of each sheet; and notes on them."""
    names = [*chain(*NAMES.values()), *ANSWER_FIELDS]
    batches, answers, notes = [], [], []
    for path in files:
        read = read_rows(path, encoding, names=names, quoted=not is_wmt_table(path, encoding))
        rows = [row for row in read if not row.is_blank]
        if not rows:
            notes.append(f"{path} holds no judgments.")
        elif all(row.keys() >= set(ANSWER_FIELDS) for row in rows):
            answers += rows
        else:
            batches.append(rows)
    for key, rows in unblinded(answers, keys):
        batches.append(rows)
        judged = {row.get(side) for row in rows for side in ("system", "model_a", "model_b")}
        if unseen := {name for each in key.questions for name in each.systems} - judged:
            notes.append(f"On the sheet, but never judged: {', '.join(sorted(unseen))}.")
    if not batches:
        raise UserError("There are no judgments in these files. Give the files that raters saved.")
    return batches, notes


def _respell(table: DataFrame, notes: list[str]) -> None:
    """People type a name in several ways. Two systems, though, may differ in case alone."""

    def first_spellings(*columns: str) -> dict[str, str]:
        first: dict[str, str] = {}
        names = chain.from_iterable(table[column].unique() for column in columns)
        return {n: first.setdefault(normalize("NFKC", n).casefold().rstrip("."), n) for n in names}

    for column in ("annotator", "trait"):
        table[column] = table[column].map(first_spellings(column))
    for name, first in first_spellings("system", "a", "b").items():
        if name != first:
            notes.append(f"{first!r} and {name!r} count as two systems. If not, spell them alike.")


def _identified(table: DataFrame) -> DataFrame:
    """With each pair in one order, and with numbers for the items, units and clusters."""
    table = table.reset_index(drop=True)
    swapped = table["a"] > table["b"]
    for one, other in (("a", "b"), ("text_a", "text_b")):
        table.loc[swapped, [one, other]] = table.loc[swapped, [other, one]].to_numpy()
    table["value"] = table["raw"] = table["value"].where(~swapped, -table["value"]).astype(float)

    def numbered(*columns: str) -> Series:
        return table.groupby(list(columns), sort=False).ngroup()

    # With nothing to tell its item by, a row is one of its own.
    is_known = (table[["item", "prompt", "text", "text_a", "text_b"]] != "").any(axis=1)
    texts = (table["text"] + table["text_a"] + table["text_b"]).where(is_known, table["where"])
    table["alone"] = texts.where((table["item"] == "") & (table["prompt"] == ""), "")
    table["item"] = numbered(*ITEM, "prompt", "alone")
    table["unit"] = numbered("item", "trait", "system", "a", "b", "text", "text_a", "text_b")
    table["cluster"] = table.get("cluster", table["document"])
    table["alone"] = table["item"].where(table["cluster"] == "", -1)
    table["cluster"] = numbered("cluster", "alone")
    for where in table["where"][differs_within(table, ["item"], "cluster")]:
        raise UserError(
            f"{where}: --cluster would split this item's judgments, which are not independent. "
            "Name a column that groups whole items, such as their document."
        )
    return table.drop(columns="alone")


def _normalised(table: DataFrame, notes: list[str]) -> DataFrame:
    """Each annotator's ratings of a trait get mean 0 and standard deviation 1."""
    own = table.groupby(["annotator", "trait"])
    varies = own["raw"].transform("nunique") > 1
    if not varies.all():
        notes.append(
            f"Left out {(~varies).sum():,} ratings by annotators who gave all texts the same one, "
            "since those cannot be normalised."
        )
    if table["system"].nunique() > 1 and (own["system"].transform("nunique") == 1)[varies].any():
        notes.append(
            "Some annotators rated one system only, which normalising moves towards 0. "
            "Compare the raw means too."
        )
    scores = (table["raw"] - own["raw"].transform("mean")) / own["raw"].transform("std")
    return table.assign(value=scores)[varies]
