"""The HTML report is one self-contained page. A notebook gets its tables alone.

The modules here work out what the page shows. The templates lay it out, and the scripts among them
draw the charts, the comparison and the texts from the JSON in each section.
"""

import re
from collections.abc import Sequence
from functools import cache, partial
from importlib.resources import files
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined

from daemon_eval.reporting import blocks
from daemon_eval.reporting.page import charts, differences, figures, labels, texts
from daemon_eval.reporting.run_tables import fit_and_cost_blocks, supporting_blocks
from daemon_eval.results.results import Results
from daemon_eval.util.storage import as_plain

_STYLES = ["page", "tables", "compare", "charts", "differences", "texts"]
# The scripts run as one module, so each may use what an earlier one defines.
_SCRIPTS = [
    *("elements", "links"),
    *("chart_text", "axes", "chart", "captions"),
    *("placement", "point_labels", "scatter", "trade_offs", "strips", "columns"),
    *("compare", "marks", "selection", "unpack", "texts", "main"),
]


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("daemon_eval.reporting"), autoescape=True, undefined=StrictUndefined
    )
    templates.policies["json.dumps_kwargs"] = {"default": as_plain, "separators": (",", ":")}
    templates.filters["options"] = re.compile("(?<=[,:])").split
    # A row that is named after a file may hold bytes that are not UTF-8.
    templates.filters["urlencode"] = partial(urlencode, errors="replace")
    return templates


def render(tables: Sequence[Results]) -> str:
    """Return the whole page, with a section for each table."""
    from plotly.offline import get_plotlyjs  # type: ignore[import-untyped]

    page = _templates().get_template("page/page.html")
    return page.render(
        sections=[_section(results) for results in tables],
        style=_joined("styles", _STYLES, "css"),
        script=_joined("scripts", _SCRIPTS, "js"),
        plotly=get_plotlyjs(),
    )


def render_tables(results: Results) -> str:
    """Return a run's verdict and tables as a fragment of HTML."""
    shown = [*blocks.metric_blocks(results), *supporting_blocks(results)[::-1]]
    return _templates().get_template("notebook.html").render(blocks=shown, verdict=results.verdict)


def _joined(folder: str, names: Sequence[str], extension: str) -> str:
    source = files("daemon_eval.reporting") / "templates" / folder
    return "\n".join((source / f"{name}.{extension}").read_text("utf-8") for name in names)


def _section(results: Results) -> dict[str, Any]:
    """Gather all that the page shows of one table. The scripts read what is under `data`."""
    rows, columns = labels.rows(results), labels.columns(results)
    axes = charts.column_axes(results, columns)
    shown = [column.key for column in columns if column.is_shown]
    return {
        "title": blocks.subject(results) or "Texts made elsewhere",
        "extent": blocks.extent(results),
        "verdict": results.verdict,
        "signature": results.signature,
        "tables": figures.tables(results, rows, columns),
        "legend": blocks.legend(results, shown),
        "caveats": blocks.caveats(results, shown),
        "differences": differences.differences(results, rows, columns),
        "details": fit_and_cost_blocks(results)[::-1],
        "has_fits": any(row.fit for row in results.rows),
        "texts": texts.listing(results.texts, rows, columns),
        "replies": texts.listing(results.answers, rows, columns, answers=True),
        "data": {
            "rows": rows,
            "columns": columns,
            "figures": [figures.of_column(results, column.key) for column in columns],
            "human": [axes[x.key].human if x.key in axes else None for x in columns],
            "tests": results.comparisons,
            "lead": charts.lead(results, axes),
            "trade_offs": charts.trade_offs(results, axes),
            "sweeps": charts.sweeps([row.name for row in rows]),
            "quantiles": charts.quantiles(results, columns),
        },
    }
