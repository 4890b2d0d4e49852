"""A table's marks and notes claim only what was found, and a metric's fault names it."""

import sys
import warnings
from dataclasses import dataclass

import numpy as np
import pytest

import daemon_eval
from daemon_eval import DerivedMetric, Results, SetMetric, UserError

PROMPTS = [f"Prompt {n}" for n in range(40)]


def number(prompt, continuation):
    return None if "none" in continuation else float(continuation.split()[0])


def written(values):
    return [f" {value} is text number {n}." for n, value in enumerate(values)]


@pytest.fixture
def score(tiny_folder):
    def scored(rows, metrics=(number,), **given):
        texts = {name: written(values) for name, values in rows.items()}
        human = written(np.linspace(-1, 1, 40))
        return daemon_eval.score(texts, PROMPTS, human, model=tiny_folder, metrics=metrics, **given)

    return scored


def marks(results):
    return {row.name: row.standings["number"] for row in results.rows if row.standings}


def test_a_row_that_loses_to_any_other_is_not_tied_with_a_noisy_leader(score):
    steady = np.linspace(0, 1, 40)
    results = score({"noisy": [300, -299] * 20, "near": steady + 2, "far": steady + 30})
    assert marks(results) == {"noisy": "tied", "near": "tied"}


def test_a_row_that_lacks_many_values_is_not_ranked_on_that_column(score):
    steady = np.linspace(0, 1, 40)
    rows = {"sparse": ["none"] * 22 + [0] * 18, "near": steady + 2, "far": steady + 30}
    results = score(rows, [number, "length"])
    assert "number" not in results["sparse"].standings and "length" in results["sparse"].standings
    assert results["near"].standings["number"] == "best"
    assert "sparse is not ranked on number: 22 of its 40" in repr(results)


def test_a_metrics_warning_is_kept_with_the_results(small, tmp_path):
    plugin = tmp_path / "wary.py"
    plugin.write_text(
        "import warnings\n"
        "from daemon_eval import hookimpl\n"
        "def wary(prompt, continuation):\n"
        "    warnings.warn('Mind this figure.')\n"
        "    return 1\n"
        "@hookimpl\n"
        "def register_metrics(register):\n"
        "    register('wary', wary)\n"
    )
    settings = small | {"plugins": [plugin], "metrics": ["wary"], "out": tmp_path / "out"}
    with warnings.catch_warnings(action="ignore"):
        daemon_eval.run(**settings | {"decoders": ["greedy"]})
    with pytest.warns(UserWarning, match="Mind") as caught:  # Its every batch is a stored one.
        daemon_eval.run(**settings | {"decoders": ["greedy:temperature=1"]})
    assert len(caught) == 1
    assert sum("Mind this figure." in note for note in Results.load(tmp_path / "out").notes) == 1
    assert "Mind this figure." in (tmp_path / "out" / "report.html").read_text()


@dataclass
class Worst(DerivedMetric):
    parts = ("length",)

    def combine(self, gaps):
        return 1000 * max(gaps)


def test_each_distance_has_its_own_floor(tiny_folder):
    human, delta = [" a" * (n + 5) + "." for n in range(40)], "delta-ref:metrics=[length]"
    results = daemon_eval.score(human, PROMPTS, human, model=tiny_folder, metrics=[Worst, delta])
    assert results.human_floor.mean < 10
    assert results.floors["Worst"].mean == pytest.approx(1000 * results.floors[delta].mean)
    assert f"differ by Worst {results.floors['Worst'].mean:.2f}" in repr(results)


class Nothing(SetMetric):
    def score(self, texts, context):
        return None


def test_a_set_metric_may_have_no_value(score):
    assert score({"a": range(40)}, [Nothing])["a"].metrics["Nothing"].value is None


def exits(prompt, continuation):
    sys.exit(0)


def huge(prompt, continuation):
    return 1e308


class Exits(SetMetric):
    def score(self, texts, context):
        sys.exit(0)


class Divides(Worst):
    def combine(self, gaps):
        return 1 / 0


@pytest.mark.parametrize("metric", [exits, huge, Exits, Divides])
def test_a_metrics_fault_names_it(score, metric):
    with pytest.raises(UserError, match=f"{metric.__name__} .from the caller"):
        score({"a": range(40)}, [metric])


@pytest.mark.parametrize("name", ["texts.jsonl", "results.json"])
def test_a_file_that_was_cut_short_gives_way_to_its_whole_copy(score, name, tmp_path):
    score({"other": range(40)}, out=tmp_path)
    whole = score({"a": range(1, 41)}, out=tmp_path)
    lines = (tmp_path / name).read_bytes().splitlines(keepends=True)
    (tmp_path / name).write_bytes(b"".join(lines[: len(lines) // 2]))
    assert daemon_eval.report(tmp_path, "csv", texts=True) == daemon_eval.report(
        whole, "csv", texts=True
    )
    (tmp_path / "runs").rename(tmp_path / "elsewhere")
    with pytest.raises(UserError, match="is damaged"):
        Results.load(tmp_path)
