import pytest

from daemon_eval import UserError
from daemon_eval.human import rank

PAIRS = "model_a,model_b,winner"


def counts(found):
    return [(p.a, p.b, p.wins, p.ties, p.losses) for p in found.pairs]


def test_a_winner_is_a_side_or_a_name(table):
    by_name = [("B", "A", "A"), ("C", "A", "A"), ("B", "C", "C"), ("A", "B", ""), ("A", "A", "tie")]
    found = rank(table(PAIRS, by_name))
    assert counts(found) == [("A", "C", 1, 0, 0), ("A", "B", 1, 0, 0), ("C", "B", 1, 0, 0)]
    assert "Left out 2 rows" in found.notes[0]
    by_side = [("x", "y", "Model A"), ("y", "x", " B"), ("x", "y", "tie (bothbad)")]
    assert counts(rank(table("Model A,Model B,Winner", by_side))) == [("x", "y", 2, 1, 0)]


def test_answers_that_are_not_given_are_counted(table):
    rows = [("x", 5), ("y", 1), *(("x", blank) for blank in ("n/a", "N/A", "#N/A", "NA", "", "-"))]
    found = rank(table("system,rating", rows))
    assert found.judgments == 2 and "Left out 6 rows" in found.notes[0]
    found = rank(table("model_a,model_b,winner", [("NA", "y", "NA"), ("NA", "y", "n/a")]))
    assert counts(found) == [("NA", "y", 1, 0, 0)] and "Left out 1 rows" in found.notes[0]


def test_a_numbered_winner_is_read_only_where_it_is_plain(table):
    def path(*winners):
        return table("model_a,model_b,winner", [("x", "y", winner) for winner in winners])

    assert counts(rank(path(1, 1, 2))) == [("x", "y", 2, 0, 1)]
    for winners in ((0, 1), (1, 1), (1, 2, 3)):
        with pytest.raises(UserError, match="neither side"):
            rank(path(*winners))
