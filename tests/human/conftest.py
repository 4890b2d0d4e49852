import csv
import itertools

import pytest

from daemon_eval.human import correlation, ranking


@pytest.fixture(autouse=True)
def few_draws(monkeypatch):
    monkeypatch.setattr(ranking, "_STRENGTH_DRAWS", 60)
    monkeypatch.setattr(ranking, "_ELO_DRAWS", 20)
    monkeypatch.setattr(correlation, "_DRAWS", 40)


@pytest.fixture
def table(tmp_path):
    """Give a function that writes a header and rows to a new CSV file, and returns its path."""
    names = itertools.count()

    def write(header, rows):
        path = tmp_path / f"{next(names)}.csv"
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([header.split(","), *rows])
        return path

    return write
