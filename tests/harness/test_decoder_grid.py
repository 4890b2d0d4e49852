import numpy as np
import pytest

import daemon_eval
import tiny


@pytest.fixture
def any_length(monkeypatch):
    """A random model writes too few spaces for its rows to be ranked."""
    monkeypatch.setattr("daemon_eval.harness.unranked.too_short", lambda *_: {})


def test_lists_form_a_grid_except_where_the_option_is_a_list(small):
    small["decoders"] = ["top-k:k=[2,9],temperature=[1,2]", "sir:mu=[0,1]", "sir:mu=[[1,1],[2,2]]"]
    assert [row.name for row in daemon_eval.run(**small).rows[1:]] == [
        *(f"top-k:k={k},temperature={t}" for k in (2, 9) for t in (1, 2)),
        *(f"sir:mu=[{mu}]" for mu in ("0,1", "1,1", "2,2")),
    ]


def test_seeds_give_one_row_that_pools_the_single_runs(small):
    small["decoders"] = ["nucleus"]
    pooled = daemon_eval.run(**small, seeds=3)
    singles = [daemon_eval.run(**small, seed=seed)["nucleus"] for seed in range(3)]
    entropies = [row.metrics["exp-entropy"].value for row in singles]
    assert [row.texts for row in pooled.rows] == [12, 36]
    assert len(set(entropies)) == 3
    assert pooled["nucleus"].metrics["exp-entropy"].value == pytest.approx(
        np.prod(entropies) ** (1 / 3)
    )


def test_the_table_marks_only_the_rows_that_lose(small, any_length):
    small |= {"eval_size": 60, "metrics": ["exp-entropy"]}
    clear = daemon_eval.run(**small | {"decoders": ["greedy", "sample:temperature=9"]})
    assert [row.standings for row in clear.rows] == [{}, {}, {"exp-entropy": "best"}]
    level = daemon_eval.run(**small | {"decoders": ["greedy", "sample", "nucleus:p=1"]})
    assert [row.standings.get("exp-entropy") for row in level.rows] == [None, None, "tied", "tied"]
    assert repr(clear).count("†") == repr(level).count("†") == 2  # One is in the legend.


@pytest.mark.parametrize("column", ["exp-entropy", "diversity"], ids=["shown", "not shown"])
def test_tuning_picks_the_nearest_on_the_fitting_split_only(small, column):
    small |= {"tune": "exp-entropy", "metrics": [column, "tok-rep-8"]}
    small |= {
        "decoders": ["greedy", "sample:temperature=[0.01,9]"],
        "data": tiny.documents(20, seed=1),
    }
    rows = [daemon_eval.run(**small, eval_data=tiny.documents(20, seed=s)).rows for s in (2, 3)]
    assert [row.name for row in rows[0]] == ["reference", "greedy", "sample:temperature=9 (tuned)"]
    assert rows[0][2].metrics != rows[1][2].metrics
    assert rows[0][2].tuning.figures == rows[1][2].tuning.figures


def test_a_fitted_decoder_is_tuned_too(small):
    delta = small["metrics"][-1]
    small["decoders"] = [f"daemon:candidates=2,temperature=[0.01,9],tune=({delta})"]
    row = daemon_eval.run(**small).rows[1]
    assert row.fit.fit.parameters["temperature"] == 9
    assert row.tuning.figures[row.name.removesuffix(" (tuned)")] == min(row.tuning.figures.values())


def test_what_a_row_was_tuned_or_picked_for_is_marked_and_equal_winners_stay_apart(small):
    delta = small["metrics"].pop()
    grids = [f"sample:temperature=[{cold},9],tune=({delta})" for cold in (0.01, 0.02)]
    rows = daemon_eval.run(**small | {"decoders": [*grids, "best-of-n:metric=tok-rep-8"]}).rows
    assert [row.fitted for row in rows[1:]] == [small["metrics"], small["metrics"], ["tok-rep-8"]]
    assert rows[2].name == f"{rows[1].name} (2)"


def test_with_too_few_documents_to_tell_nothing_is_called_a_tie(small, any_length):
    results = daemon_eval.run(**small | {"eval_size": 4})
    assert not any(row.standings for row in results.rows)
    assert "it takes 7 documents" in repr(results)
