import json

import evalica
import numpy as np
import pytest

from daemon_eval.cli import main
from daemon_eval.human import rank

PAIRS = "model_a,model_b,winner"


def test_json_has_strengths_as_evalica_gives_them(table, capsys):
    random = np.random.default_rng(0)
    sides = [random.permutation(3)[:2] for _ in range(300)]
    winners = [
        "tie" if random.random() < 0.1 else "model_" + "ab"[int(random.normal(b - a) > 0)]
        for a, b in sides
    ]
    rows = [(f"s{a}", f"s{b}", winner) for (a, b), winner in zip(sides, winners, strict=True)]
    assert main(["human", "rank", str(table(PAIRS, rows)), "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    xs, ys, _ = zip(*rows, strict=True)
    outcomes = [evalica.Winner(["tie", "model_a", "model_b"].index(each)) for each in winners]
    expected = evalica.bradley_terry(xs, ys, outcomes).scores
    assert [each["name"] for each in found["systems"]] == ["s2", "s1", "s0"]
    assert [each["score"] for each in found["systems"]] == pytest.approx(list(expected), rel=1e-4)
    assert all(each["low"] < each["score"] < each["high"] for each in found["systems"])
    assert found["systems"][0]["elo"]["low"] > 1000 > found["systems"][2]["elo"]["high"]
    assert sum(p["wins"] + p["ties"] + p["losses"] for p in found["pairs"]) == 300


def test_systems_never_beaten_or_never_compared_are_named(table):
    rows = [("top", "x", "top")] * 3 + [("x", "y", "x"), ("x", "y", "y"), ("p", "q", "p")]
    found = rank(table(PAIRS, rows))
    assert "Never beaten by the rest: top. Never beat the rest: x, y." in repr(found)
    assert "no common scale: p, q; top, x, y." in repr(found)
    top, *_, p, q = found.systems
    assert (top.name, p.score, q.score) == ("top", None, None)
    assert top.score > 1 and (top.low, top.high, top.elo.high) == (None, None, None)
    assert {each.score for each in rank(table(PAIRS, rows[-2:])).systems} == {None}
