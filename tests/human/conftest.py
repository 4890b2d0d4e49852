import csv
import itertools

import pytest

import daemon_eval
from daemon_eval.human import correlation, ranking
from starred import MARKUP, STARS, stars


@pytest.fixture(autouse=True)
def few_draws(monkeypatch):
    monkeypatch.setattr(ranking, "_STRENGTH_DRAWS", 60)
    monkeypatch.setattr(ranking, "_ELO_DRAWS", 20)
    monkeypatch.setattr(correlation, "_DRAWS", 40)


@pytest.fixture(scope="session")
def scored(tmp_path_factory, tiny_folder):
    """Give a function that scores texts by their stars, and returns the run's folder."""

    def score(*texts, **settings):
        out = tmp_path_factory.mktemp("run")
        daemon_eval.score(*texts, model=tiny_folder, metrics=[stars], out=out, **settings)
        return out

    return score


@pytest.fixture(scope="session")
def run(scored):
    texts = {name: [f" {'*' * n} {MARKUP}"] * 12 for name, n in STARS.items()}
    prompts, references = [f"<b>{n}</b>" for n in range(12)], texts.pop("reference")
    return scored(texts, prompts, references, max_new_tokens=120)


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
