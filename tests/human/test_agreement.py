import evalica
import pytest
from pandas import DataFrame

from daemon_eval.human import rank

PAIRS = "model_a,model_b,winner"


def counts(found):
    return [(p.a, p.b, p.wins, p.ties, p.losses) for p in found.pairs]


def test_agreement_is_measured_before_disagreements_are_dropped(table):
    said = [
        ["x", "x", "x"],
        ["x", "y", None],
        ["y", "y", "tie"],
        ["y", None, "y"],
        ["x", None, None],
    ]
    rows = [
        (*("xy" if who else "yx"), winner, item, who)
        for item, own in enumerate(said)
        for who, winner in enumerate(own)
        if winner
    ]
    found = rank(table(f"{PAIRS},item,annotator", rows), drop_disagreements=True)
    assert found.agreement.alpha == pytest.approx(evalica.alpha(DataFrame(said).T).alpha)
    assert (found.agreement.items, found.dropped) == (4, 2)
    assert counts(found) == [("x", "y", 4, 0, 2)]
    assert "Dropped 2 of 5 items, with 5 judgments" in repr(found)


def test_agreement_does_not_depend_on_the_systems_names(table):
    def alpha(best, middle, worst):
        said = ["aa", "aa", "aa", "ab", "bb"]
        rows = [
            (*pair, winner, f"{pair}{item}", who)
            for pair in [(best, middle), (middle, worst)]
            for item, own in enumerate(said)
            for who, winner in enumerate(own)
        ]
        return rank(table(f"{PAIRS},item,annotator", rows)).agreement.alpha

    assert alpha(*"xyz") == pytest.approx(alpha(*"xzy"))


def test_ratings_agree_within_a_tolerance(table):
    said = [[1, 2], [5, 5], [1, 4], [2, 1], [4, 4], [5, 1]]
    rows = [
        ("xy"[n % 2], n // 2, who, x) for n, own in enumerate(said) for who, x in enumerate(own)
    ]
    found = rank(table("system,item,rater,score", rows), drop_disagreements=True, tolerance=1)
    z = DataFrame(said).apply(lambda own: (own - own.mean()) / own.std())
    assert found.agreement.alpha == pytest.approx(evalica.alpha(z.T, "interval").alpha)
    assert (found.dropped, len(found.pairs)) == (2, 1)
