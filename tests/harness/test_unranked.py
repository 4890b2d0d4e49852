import pytest

from daemon_eval.harness.unranked import too_short
from daemon_eval.util.words import words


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
def test_rows_that_are_too_short(own, human, reason):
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
def test_rows_that_are_not(own, human):
    assert flagged(own, human) is None


@pytest.mark.parametrize("loop", ["我们", "ですね", "ไปมา", "ｱｲｳ", "བཀྲ་", "ខ្មែរ"])
def test_a_passage_without_spaces_is_split_alone_and_among_spaced_words(loop):
    assert words(loop * 4) == list(loop * 4)
    assert words("a b " * 20 + loop * 4 + " c") == [*"ab" * 20, *loop * 4, "c"]


def test_names_and_spaced_scripts_stay_whole():
    text = "They call it (東京) or 도쿄 or Токио"
    assert words(text) == text.split()
    assert words("我用GPT-2写字") == ["我", "用", "GPT-2", "写", "字"]
