import pytest

from daemon_eval.harness.unranked import too_short


def flagged(own, human):
    def text(count):
        return None if count is None else " word" * count

    pairs = zip(own, human, strict=True)
    return too_short({"row": "a", "text": text(n), "reference": text(m)} for n, m in pairs).get("a")


@pytest.mark.parametrize(
    ("own", "human", "reason"),
    [
        ([1] * 20, [40] * 20, "20 of its 20 texts have fewer than 4 words"),
        ([0, 3] + [40] * 18, [40] * 20, "2 of its 20 texts have fewer"),
        ([0] * 5 + [1] * 15, [1] * 20, "5 of its 20"),
        ([8] * 20, [40] * 20, "at most a quarter"),
        ([1] * 20, [None] * 20, "20 of its 20"),
    ],
)
def test_a_row_of_short_texts_is_flagged(own, human, reason):
    assert reason in flagged(own, human)


@pytest.mark.parametrize(
    ("own", "human"),
    [
        ([0] + [40] * 19, [40] * 20),
        ([20] * 20, [40] * 20),
        ([1] * 20, [1, 2] * 10),
        ([1, 40] * 10, [40, 1] * 10),
        ([8] * 20, [None] * 20),
    ],
    ids=["one slip", "terse", "short answers", "as often brief as humans", "no references"],
)
def test_a_row_that_is_about_as_long_as_the_humans_is_not_flagged(own, human):
    assert flagged(own, human) is None
