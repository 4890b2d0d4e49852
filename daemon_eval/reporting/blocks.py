"""Blocks hold a report's tables as plain text, which each format then draws in its own way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from daemon_eval.api.text import Estimate
from daemon_eval.results.results import Results
from daemon_eval.util.errors import listed

DASH = "–"
WORSE = "†"
INDEPENDENT = "Independent evidence: no row was fitted to these columns"
NO_INDEPENDENT = "There is no independent evidence: some row was fitted to every column"
FITTED = "Columns that some row was fitted to"
_BETTER = {"lower": "lower", "higher": "higher", "human": "near human"}
_LEADING_ROLES = {"nearness": 0, "accuracy": 1}
_FEW_TRAITS = 5  # So few were asked for by name, and they fit beside the other columns.


@dataclass(frozen=True)
class Block:
    """A table as plain text, which a report format escapes and lays out.

    Attributes:
        title: The text above the table.
        headings: The title of each column. The first column names the rows.
        rows: Each row's cells. A cell holds a figure after any mark, and then, on a second line,
            its interval. The only mark is `†`, for a figure that is significantly worse than
            another row's.
        notes: The sentences under the table, with the verdict, the legend and every caveat.
    """

    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()


def metric_block(results: Results) -> Block:
    """Return every column in one table, with the verdict, the legend and the caveats as its notes.

    Args:
        results: The results of one table.
    """
    names = list(results.columns)
    notes = [
        *([f"Verdict: {results.verdict.text}"] if results.verdict else []),
        *_direction_notes(results),
        *fitted_notes(results, names),
        *legend(results, names),
        *caveats(results, names),
        results.signature,
    ]
    headings = ["", *(_heading(results, name) for name in names)]
    return Block(_title(results), headings, _rows(results, names), notes)


def metric_blocks(results: Results) -> list[Block]:
    """Return the columns that no row was fitted to, then the others, with the notes at the end."""
    independent, fitted = column_groups(results)
    title = _title(results)
    if fitted:
        title += f"\n{INDEPENDENT if independent else NO_INDEPENDENT}"
    tables = [_table(title, results, independent), *part_blocks(results, independent)]
    if fitted:
        table = replace(_table(FITTED, results, fitted), notes=fitted_notes(results, fitted))
        tables += [table, *part_blocks(results, fitted)]
    names = [*independent, *fitted]
    notes = [*legend(results, names), *caveats(results, names), results.signature]
    return [*tables, Block("", [], [], notes)]


def column_groups(results: Results) -> tuple[list[str], list[str]]:
    """Return the shown columns that no row was fitted to, and the others."""
    names = sorted(
        shown_columns(results),
        key=lambda name: _LEADING_ROLES.get(results.columns[name].get("role", ""), 2),
    )
    fitted = [name for name in names if _is_fitted(results, name)]
    return [name for name in names if name not in fitted], fitted


def shown_columns(results: Results) -> list[str]:
    """Return the columns to show. The profile stands in for many traits, unless they are fitted."""
    traits = [name for name, column in results.columns.items() if column.get("role") == "trait"]
    if len(traits) <= _FEW_TRAITS or not any(row.profile for row in results.rows):
        return list(results.columns)
    return [name for name in results.columns if name not in traits or _is_fitted(results, name)]


def _is_fitted(results: Results, name: str) -> bool:
    return any(name in row.fitted for row in results.rows)


def _title(results: Results) -> str:
    return ": ".join(filter(None, [subject(results), extent(results)]))


def subject(results: Results) -> str | None:
    """Name the model and the data, or return None for texts that were made elsewhere."""
    settings = results.settings
    if "seeds" not in settings:  # Only texts that a run generated have seeds.
        return None
    source = settings.get("eval_data") or settings.get("data") or "the given texts"
    return f"{settings['model']} on {source}"


def extent(results: Results) -> str:
    """Count the prompts, and the documents, questions and seeds."""
    settings = results.settings
    counts = f"{results.rows[0].texts} prompts from {settings['documents']} documents"
    if settings.get("questions"):
        counts += f", {settings['questions']} questions"
    seeds = len(settings.get("seeds", ()))
    return counts + f", {seeds} seeds" * (seeds > 1)


def _heading(results: Results, name: str) -> str:
    return results.columns[name].get("heading", name)


def _table(title: str, results: Results, names: Sequence[str]) -> Block:
    """Return these columns, with each one's unit and better end under its heading."""
    columns = [results.columns[name] for name in names]
    lines = [
        ["", *(_heading(results, name) for name in names)],
        ["unit", *(column.get("unit", "") for column in columns)],
        ["better if", *(_BETTER.get(column.get("direction", ""), "") for column in columns)],
    ]
    headings = list(map("\n".join, zip(*(x for x in lines if any(x[1:])), strict=True)))
    return Block(title, headings, _rows(results, names) if names else [])


def _rows(results: Results, names: Sequence[str]) -> list[list[str]]:
    beaten = beaten_cells(results)
    return [
        [
            row.name,
            *(cell(row.metrics.get(n), f"{WORSE} " * ((row.name, n) in beaten)) for n in names),
        ]
        for row in results.rows
    ]


def beaten_cells(results: Results) -> set[tuple[str, str]]:
    """Return each row and column in which the row was tested, and lost its standing to another."""
    standing = {(row.name, name) for row in results.rows for name in row.standings}
    ranked = {name for _, name in standing}
    tested = {(row, c.metric) for c in results.comparisons for row in (c.a, c.b)}
    return {(row, name) for row, name in tested - standing if name in ranked}


def part_blocks(results: Results, names: Sequence[str]) -> Iterator[Block]:
    """Yield a table of the figures behind each column that is measured in several ways, if any."""
    rows = [row for row in results.rows if any(len(row.parts.get(n, ())) > 1 for n in names)]
    ways = {
        name: dict.fromkeys(w for row in rows for w in row.parts.get(name, ())) for name in names
    }
    columns = [(name, way) for name in names if len(ways[name]) > 1 for way in ways[name]]
    if not columns:
        return
    table = []
    for row in rows:
        figures = (row.parts.get(name, {}).get(way, Estimate(None)) for name, way in columns)
        table.append([row.name, *(cell(Estimate(figure.value)) for figure in figures)])
    # A model's name is enough without its owner or folder, unless another has the same.
    short = {way: way.rstrip("/").rpartition("/")[2] for _, way in columns}
    labels = short if len(set(short.values())) == len(short) else {way: way for way in short}
    headings = ["", *(f"{_heading(results, name)}\n{labels[way]}" for name, way in columns)]
    yield Block("Measured in several ways: the table above shows the mean", headings, table)


def _direction_notes(results: Results) -> Iterator[str]:
    """Yield each column's unit and better end, for a table whose headings have one line."""
    for direction, better in _BETTER.items():
        own = [
            _heading(results, name) + (f" ({column['unit']})" if column.get("unit") else "")
            for name, column in results.columns.items()
            if column.get("direction") == direction
        ]
        if own:
            yield f"Better if {better}: {', '.join(own)}."


def fitted_notes(results: Results, names: Sequence[str]) -> list[str]:
    """Say which rows were fitted to which of these columns."""
    rows: dict[tuple[str, ...], list[str]] = {}
    for row in results.rows:
        if own := tuple(_heading(results, name) for name in names if name in row.fitted):
            rows.setdefault(own, []).append(row.name)
    return [
        f"{listed(fitted)} {'was' if len(fitted) == 1 else 'were'} fitted or tuned to "
        f"{'all these columns' if len(own) == len(names) > 1 else listed(own)}, "
        "so a good figure there is no independent evidence."
        for own, fitted in rows.items()
    ]


def legend(results: Results, names: Sequence[str]) -> list[str]:
    """Explain the intervals and the marks that these columns have."""
    figures = [figure for row in _rows(results, names) for figure in row[1:]]
    notes = []
    if any("\n" in figure and "±" not in figure for figure in figures):
        notes.append("Under each figure is its 95% interval over documents.")
    if any("±" in figure for figure in figures):
        notes.append("± is a spread over seeds alone, which leaves out the choice of texts.")
    if any(WORSE in figure for figure in figures):
        notes.append(f"{WORSE} means significantly worse than some other row in that column.")
    return notes


def caveats(results: Results, names: Sequence[str]) -> list[str]:
    """Return the human floors, what these columns lack, and the run's notes."""
    notes = []
    for name, floor in results.floors.items():
        notes.append(
            f"Human floor: two samples of human text differ by {_heading(results, name)} "
            f"{floor.mean:.2f} (95th percentile {floor.p95:.2f})."
        )
    for row in results.rows:
        own = {name: row.metrics[name] for name in names if name in row.metrics}
        notes += [f"No {n} figure: {e.note}." for n, e in own.items() if e.note]
        if missing := [f"{e.missing} for {n}" for n, e in own.items() if e.missing]:
            notes.append(f"{row.name} has texts with no value: {', '.join(missing)}.")
    return [*dict.fromkeys(notes), *results.notes]


def cell(estimate: Estimate | None, marks: str = "") -> str:
    """Write a figure after its marks, with its interval on a second line."""
    if estimate is None or estimate.value is None:
        return DASH
    figure = marks + number(estimate.value)
    if estimate.spread is not None and estimate.standard_error is None:
        return f"{figure}\n± {estimate.spread:.1f}"
    if estimate.low is None or estimate.high is None:
        return figure
    separator = ".." if estimate.low < 0 else DASH
    low, high = number(estimate.low, estimate.high), number(estimate.high, estimate.low)
    return f"{figure}\n{low}{separator}{high}"


def number(value: float, beside: float = 0.0) -> str:
    """Round a value. A tiny one gets an exponent, unless the value `beside` it is not tiny."""
    size = abs(value)
    if size >= 1e6 or 0 < size <= max(size, abs(beside)) < 0.005:
        return f"{value:.1e}"
    return f"{value:.{2 if size < 10 else 1 if size < 1000 else 0}f}"
