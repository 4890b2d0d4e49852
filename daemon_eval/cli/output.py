"""Printing the results of `run`, `score` and `tune`."""

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from daemon_eval.results.results import Results


def show_results(results: Results | list[Results], as_json: bool) -> None:
    """Print a run's results, or a study's list of them, as tables or as JSON."""
    from daemon_eval.reporting.terminal import render

    runs = results if isinstance(results, list) else [results]
    if not as_json:
        print("\n\n".join(render(each, colour=sys.stdout.isatty()) for each in runs))
    elif isinstance(results, list):
        print(f"[{','.join(each.to_json() for each in runs)}]")
    else:
        print(results.to_json())
