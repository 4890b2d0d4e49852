import pytest

import made_up
from daemon_eval import report


@pytest.fixture
def show(page, tmp_path):
    """Give a function that opens a report, and waits for its first chart and its texts."""

    def show(results=None):
        file = tmp_path / f"{len(list(tmp_path.glob('*.html')))}.html"
        report(results or made_up.table(), out=file)
        page.goto(file.as_uri())
        page.locator("#table-1 ~ .lead .plot:not(:has(.trace))").wait_for(state="detached")
        page.locator(".listing:not(:has(article))").last.wait_for(state="detached")

    return show


@pytest.fixture
def drawn(page):
    """Give a function that scrolls to the chart of a title, which is only then drawn."""

    def drawn(title):
        chart = page.locator("figure", has=page.get_by_role("heading", name=title))
        chart.scroll_into_view_if_needed()
        chart.locator(".trace").first.wait_for(state="attached")
        return chart

    return drawn
