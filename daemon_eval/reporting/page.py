"""The HTML report is one self-contained page. A notebook gets its tables alone."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader

from daemon_eval.reporting.blocks import metric_blocks
from daemon_eval.reporting.run_tables import supporting_blocks
from daemon_eval.results.results import Results

_MOST_PROMPTS = 2000  # More would make the page slow to open.


@cache
def _templates() -> Environment:
    return Environment(loader=PackageLoader("daemon_eval.reporting"), autoescape=True)


def render(tables: Sequence[Results]) -> str:
    """Return the whole page, with a section for each table."""
    from daemon_eval.reporting import charts

    sections = [
        {
            "verdict": results.verdict,
            "metrics": metric_blocks(results),
            "supporting": supporting_blocks(results)[::-1],
            "distributions": charts.distributions(results),
            "trade_offs": list(charts.trade_offs(results)),
            "prompts": _side_by_side(results),
        }
        for results in tables
    ]
    return _templates().get_template("page.html").render(sections=sections, most=_MOST_PROMPTS)


def render_tables(results: Results) -> str:
    """Return a run's verdict and tables as a fragment of HTML."""
    blocks = [*metric_blocks(results), *supporting_blocks(results)[::-1]]
    return _templates().get_template("tables.html").render(blocks=blocks, verdict=results.verdict)


def _side_by_side(results: Results) -> list[dict[str, Any]]:
    """Group the texts by prompt, each with the label of its row."""
    prompts: dict[int, dict[str, Any]] = {}
    repeated = {row.name for row in results.rows if row.texts > results.rows[0].texts}
    for text in results.texts:
        if text["example"] < _MOST_PROMPTS:
            entry = prompts.setdefault(text["example"], {"prompt": text["prompt"], "texts": []})
            seed = f", seed {text['seed']}" if text["row"] in repeated else ""
            entry["texts"].append([text["row"] + seed, text["text"]])
    return list(prompts.values())
