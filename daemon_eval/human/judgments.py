"""Files of judgments as one table, in which a higher value is always better."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from unicodedata import normalize

from pandas import DataFrame, Series, concat

from daemon_eval.corpus import ROW_FORMATS, Row, format_of, read_rows
from daemon_eval.human.columns import KNOWN_COLUMNS, Kind, described, find_columns, roles_of
from daemon_eval.human.key import ANSWER_FIELDS, unblinded
from daemon_eval.human.mqm import is_wmt_table, penalties
from daemon_eval.human.ratings import can_normalise, without_offsets, z_scores
from daemon_eval.human.tables import ITEM, QUESTION, differs_within, tabled
from daemon_eval.util.errors import UserError, unknown

Paths = str | Path | Sequence[str | Path]
_SHEET = "the sheet "


@dataclass(frozen=True)
class Judgments:
    """A row for each. Besides the columns of `NAMES`, the table has these:

    `value`: 1, 0 or -1 for `a` against `b`, minus the MQM penalty, or a rating: its z-score if
    they are `normalised`, and otherwise the rating less its annotator's offset.
    `raw`: the rating or the penalty itself.
    `unit`: shared by the judgments of the same texts on the same trait.
    `cluster`: shared by the judgments that are not independent.
    """

    kind: Kind
    table: DataFrame
    notes: Sequence[str] = ()
    normalised: bool = False

    def groups(self) -> Iterator[tuple[str, "Judgments"]]:
        """By trait and by the chosen column, where there are several."""
        keys = [
            key for key in ("trait", "by") if key in self.table and self.table[key].nunique() > 1
        ]
        for names, table in self.table.groupby(keys, sort=False) if keys else ():
            title = ", ".join(name or "(blank)" for name in names)
            yield title, replace(self, table=table, notes=())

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
    fields: Mapping[str, str] | None = None,
    trait: str | None = None,
    by: str | None = None,
    cluster: str | None = None,
    weights: Mapping[str, float] | None = None,
    encoding: str = "utf-8",
) -> Judgments:
    """Raters' answers to a sheet, pairwise judgments, ratings or MQM spans: one kind at a time."""
    chosen = {role: name for role, name in {"by": by, "cluster": cluster}.items() if name}
    given = roles_of(fields or {}) | chosen
    batches, notes = _batches(_files(files), _paths(keys), encoding, given.values())
    kinds, tables, read = [], [], dict[str, list[str]]()
    for source, rows in batches.items():
        kind, found = find_columns(rows, given)
        kinds.append(kind)
        tables.append(tabled(rows, kind, found, notes).assign(from_sheet=source.startswith(_SHEET)))
        read.setdefault(described(found), []).append(source)
    if len(set(kinds)) > 1:
        raise UserError(
            f"The files mix {' and '.join(sorted(set(kinds)))}. Give one kind at a time."
        )
    kind, table = kinds[0], concat(tables, ignore_index=True)
    for column in ("annotator", "trait"):
        table[column] = table[column].map(_first_spellings(table, column))
    for column in ("item", "turn"):  # Ids may differ in case alone, but not in their digits' width.
        table[column] = table[column].str.normalize("NFKC")
    typed = table[~table["from_sheet"]]
    for name, first in _first_spellings(typed, "system", "a", "b").items():
        if name != first:
            where = typed["where"][(typed[["system", "a", "b"]] == name).any(axis=1)].iloc[0]
            raise UserError(
                f"{where}: {name!r} and {first!r} may be one system or two. Spell them alike, or "
                "give them names that differ in more than case or a full stop."
            )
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
    table = table.dropna(subset="value")
    if table.empty:
        raise UserError(" ".join(["No judgment can be used.", *notes]))
    table = _identified(table, notes)
    normalised = kind == "ratings" and can_normalise(table)
    if kind == "ratings":
        table["value"] = z_scores(table) if normalised else without_offsets(table)
    elif kind == "mqm":
        table["value"] = -table["raw"]
    notes += [f"Columns read from {_listed(own)}: {columns}." for columns, own in read.items()]
    return Judgments(kind, table, list(dict.fromkeys(notes)), normalised)


def _listed(sources: Sequence[str]) -> str:
    return ", ".join(sources) if len(sources) < 4 else f"{sources[0]} and {len(sources) - 1} more"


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
    files: Sequence[Path], keys: Sequence[Path], encoding: str, given: Iterable[str]
) -> tuple[dict[str, list[Row]], list[str]]:
    """Return the rows of each file from elsewhere and of each sheet, by name; and notes on them."""
    names = [*KNOWN_COLUMNS, *ANSWER_FIELDS, *given]
    batches, answers, notes = {}, [], []
    for path in files:
        read = read_rows(path, encoding, names=names, quoted=not is_wmt_table(path, encoding))
        filled = [row for row in read if not row.is_blank]
        rows = [row for row in filled if row.get("AssignmentStatus") != "Rejected"]
        if rejected := len(filled) - len(rows):
            notes.append(f"Left out {rejected:,} rows of {path} whose assignment was rejected.")
        if not rows:
            notes.append(f"{path} holds no judgments.")
        elif all(row.keys() >= set(ANSWER_FIELDS) for row in rows):
            answers += rows
        else:
            batches[str(path)] = rows
    for key, rows in unblinded(answers, keys):
        batches[_SHEET + key.name] = rows
        judged = {row.get(side) for row in rows for side in ("system", "model_a", "model_b")}
        if unseen := {name for each in key.questions for name in each.systems} - judged:
            notes.append(f"On the sheet, but never judged: {', '.join(sorted(unseen))}.")
    if not batches:
        raise UserError("There are no judgments in these files. Give the files that raters saved.")
    return batches, notes


def _first_spellings(table: DataFrame, *columns: str) -> dict[str, str]:
    """People type a name or a prompt in several ways, so each is mapped to the first of them."""
    first: dict[str, str] = {}
    return {
        name: first.setdefault(
            " ".join(normalize("NFKC", name).casefold().split()).rstrip("."), name
        )
        for name in chain.from_iterable(table[column].unique() for column in columns)
    }


def _identified(table: DataFrame, notes: list[str]) -> DataFrame:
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
    table["cluster"] = table.get("cluster", table["document"])
    if unplaced := int((table[["item", "prompt", "cluster"]] == "").all(axis=1).sum()):
        notes.append(
            f"{unplaced:,} judgments name no item or prompt, so the intervals and tests take them "
            "for different prompts. If they share any, name the column with --field item=COLUMN."
        )
    # The turns of a question are items of their own, but they are not independent.
    has_turns = (table["item"] != "") & (table["turn"] != "")
    questions = numbered(*QUESTION) + len(table)
    table["asked"] = table["prompt"].map(_first_spellings(table, "prompt"))
    for where in table["where"][differs_within(table, ITEM, "asked") & (table["item"] != "")][:1]:
        notes.append(
            f"Rows that name one item but have different prompts count as different items, "
            f"as at {where}."
        )
    table["item"] = numbered(*ITEM, "asked", "alone")
    table["unit"] = numbered("item", "trait", "system", "a", "b", "text", "text_a", "text_b")
    table["alone"] = questions.where(has_turns, table["item"]).where(table["cluster"] == "", -1)
    table["cluster"] = numbered("cluster", "alone")
    for where in table["where"][differs_within(table, ["item"], "cluster")]:
        raise UserError(
            f"{where}: --cluster would split this item's judgments, which are not independent. "
            "Name a column that groups whole items, such as their document."
        )
    return table.drop(columns=["alone", "asked"])
