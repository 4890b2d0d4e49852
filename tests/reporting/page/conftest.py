import pytest

import made_up
from daemon_eval import report


@pytest.fixture
def show(page, tmp_path):
    """Give a function that opens the report of some results, and waits for its charts."""

    def show(results=None):
        file = tmp_path / f"{len(list(tmp_path.glob('*.html')))}.html"
        report(results or made_up.table(), out=file)
        page.goto(file.as_uri())
        page.wait_for_function("() => !document.querySelector('.plot:not(:has(.trace))')")

    return show
