"""Reading files of judgments, from raters' sheets or from other tools, into one table."""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from pandas import DataFrame, concat

from daemon_eval.corpus import ROW_FORMATS, DataRow, format_of, read_rows
from daemon_eval.human.columns import KNOWN_COLUMNS, Kind, as_field_flags, find_columns, roles_of
from daemon_eval.human.items import first_spellings, number_items
from daemon_eval.human.judgments import Judgments
from daemon_eval.human.mqm import is_wmt_table, sum_penalties
from daemon_eval.human.normalisation import can_normalise, without_offsets, z_scores
from daemon_eval.human.parsing import parse_rows
from daemon_eval.human.sheet_key import ANSWER_FIELDS, AnsweredSheet, unblind
from daemon_eval.util.errors import UserError, unknown

Paths = str | Path | Sequence[str | Path]
_USUAL_SCALES = ((1, 5), (0, 5), (1, 7), (0, 10), (0, 100))
_NO_SCALE = (-math.inf, math.inf)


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
    """Read raters' answers to a sheet, or else pairwise judgments, ratings or MQM error spans.

    Args:
        files: Files or folders of judgments, which must all be of one kind.
        keys: The folders of the runs that the sheets were made from, or their key files.
        fields: The column that holds each field, as in `{"rating": "Answer.quality"}`.
        trait: The one trait to keep.
        by: A column by whose values the judgments are grouped.
        cluster: A column whose value is shared by judgments that are not independent.
        weights: The MQM penalty for a severity, a category or a `severity/category`.
        encoding: The encoding of the files.

    Returns:
        The judgments' `kind`, a pandas `table` with a row for each, and `notes` on the reading.
    """
    chosen = {role: name for role, name in {"by": by, "cluster": cluster}.items() if name}
    given = roles_of(fields or {}) | chosen
    notes: list[str] = []
    others, sheets = _read_files(_list_files(files), _paths(keys), encoding, given.values(), notes)
    parts, on_columns = _parse_others(others, given, notes)
    parts += [_parse_sheet(sheet, given, notes) for sheet in sheets]
    if len(kinds := sorted({kind for kind, _ in parts})) > 1:
        raise UserError(f"The files mix {' and '.join(kinds)}. Give one kind at a time.")
    kind, table = kinds[0], concat([part for _, part in parts], ignore_index=True)
    _unify_spellings(table)
    if kind == "mqm":
        table = sum_penalties(table, weights or {})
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
    if ties := int((~table["was_asked"]).sum()):
        notes.append(
            f"Of the judgments, {ties:,} are ties between equal texts, which no sheet asks."
        )
    table = number_items(table, notes)
    normalised = kind == "ratings" and can_normalise(table)
    if kind == "ratings":
        table = _with_scale_ends(table)
        table["value"] = z_scores(table) if normalised else without_offsets(table)
        for end in ("lowest", "highest"):
            table[f"{end}_value"] = z_scores(table, end) if normalised else table[end]
    elif kind == "mqm":
        table["value"] = -table["raw"]
    return Judgments(kind, table, list(dict.fromkeys([*notes, *on_columns])), normalised)


def _parse_others(
    files: Mapping[str, Sequence[DataRow]], given: Mapping[str, str], notes: list[str]
) -> tuple[list[tuple[Kind, DataFrame]], list[str]]:
    """Parse each file that came from another tool, and say which of its columns were read."""
    parts, columns_read = [], dict[str, list[str]]()
    for name, rows in files.items():
        kind, columns = find_columns(rows, given)
        table = parse_rows(rows, kind, columns, notes)
        parts.append((kind, table.assign(from_sheet=False, scale=math.nan, was_asked=True)))
        columns_read.setdefault(as_field_flags(columns), []).append(name)
    return parts, [
        f"Columns read from {_abbreviate(names)}: {columns}."
        for columns, names in columns_read.items()
    ]


def _parse_sheet(
    sheet: AnsweredSheet, given: Mapping[str, str], notes: list[str]
) -> tuple[Kind, DataFrame]:
    rows = [*sheet.given, *sheet.ties]
    kind, columns = find_columns(rows, given)
    table = parse_rows(rows, kind, columns, notes)
    judged = {row.get(side) for row in rows for side in ("system", "model_a", "model_b")}
    if unseen := {name for each in sheet.key.questions for name in each.systems} - judged:
        notes.append(f"On the sheet, but never judged: {', '.join(sorted(unseen))}.")
    was_asked = table.index < len(sheet.given)
    return kind, table.assign(
        from_sheet=True, scale=sheet.key.scale or math.nan, was_asked=was_asked
    )


def _with_scale_ends(table: DataFrame) -> DataFrame:
    """Add the ends of each rating's scale. Without a sheet, the smallest usual scale stands in."""
    ratings = table.groupby("trait")["raw"]
    ends = zip(ratings.transform("min"), ratings.transform("max"), table["scale"], strict=True)
    scales = [
        next((each for each in _USUAL_SCALES if each[0] <= low and high <= each[1]), _NO_SCALE)
        if math.isnan(known)
        else (1, known)
        for low, high, known in ends
    ]
    return table.assign(lowest=[low for low, _ in scales], highest=[high for _, high in scales])


def _abbreviate(sources: Sequence[str]) -> str:
    return ", ".join(sources) if len(sources) < 4 else f"{sources[0]} and {len(sources) - 1} more"


def _list_files(files: Paths) -> list[Path]:
    """List each file once. A folder stands for the tables in it."""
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


def _read_files(
    files: Sequence[Path],
    keys: Sequence[Path],
    encoding: str,
    given: Iterable[str],
    notes: list[str],
) -> tuple[dict[str, list[DataRow]], list[AnsweredSheet]]:
    """Return the rows of each file from another tool, and the sheets that the rest answer."""
    names = [*KNOWN_COLUMNS, *ANSWER_FIELDS, *given]
    others, answers = {}, []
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
            others[str(path)] = rows
    sheets = unblind(answers, keys, notes)
    if not (others or sheets):
        problem = "There are no judgments in these files. Give the files that raters saved."
        raise UserError(" ".join([problem, *notes]))
    return others, sheets


def _unify_spellings(table: DataFrame) -> None:
    """Give each annotator, trait and id one spelling, and refuse systems that are spelled alike."""
    for column in ("annotator", "trait"):
        table[column] = table[column].map(first_spellings(table, column))
    for column in ("item", "turn"):  # Ids may differ in case alone, but not in their digits' width.
        table[column] = table[column].str.normalize("NFKC")
    imported = table[~table["from_sheet"]]
    for name, first in first_spellings(imported, "system", "a", "b").items():
        if name != first:
            where = imported["where"][(imported[["system", "a", "b"]] == name).any(axis=1)].iloc[0]
            raise UserError(
                f"{where}: {name!r} and {first!r} may be one system or two. Spell them alike, or "
                "give them names that differ in more than case or a full stop."
            )
