import os
import sys
from dataclasses import replace

import pytest

from daemon_eval import Estimate, Results, Row

NAMES = [f"metric-{n}" for n in range(9)]
FIGURES = {name: Estimate(n + 11.5, n + 10.5, n + 32.5) for n, name in enumerate(NAMES)}
ROW = Row("reference", 5, 0, 8.0, FIGURES)
RESULTS = Results("sig", None, [ROW], {name: {} for name in NAMES}, {"documents": 5}, {}, "")


@pytest.mark.parametrize("width", [40, 80])
def test_a_narrow_terminal_loses_no_figure(monkeypatch, width):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setitem(os.environ, "COLUMNS", str(width))
    page = repr(RESULTS)
    assert max(map(len, page.splitlines())) <= width
    assert all(f"{each.low}–{each.high}" in page for each in FIGURES.values())


def test_names_stay_text():
    results = replace(RESULTS, rows=[replace(ROW, name="[red]<b>\x1b[2J")])
    assert r"[red]<b>\x1b[2J" in repr(results)
    assert "[red]&lt;b&gt;" in results._repr_html_()


def test_the_data_frame_has_a_row_per_decoder():
    frame = RESULTS.to_dataframe(intervals=True)
    assert frame.loc["reference", ["metric-1", "metric-1 high"]].tolist() == [12.5, 33.5]
