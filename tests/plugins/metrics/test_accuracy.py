"""Accuracy finds an answer in a reply as a person would, and no more readily."""

import random

import pytest

import tiny
from daemon_eval import Text, UserError
from daemon_eval.corpus.answers import read_answers


def value(spec, answer, reply, **fields):
    context = tiny.context("unused")
    return context.metric(spec).checked_scores([Text("Q?", reply, answer, **fields)], context)[0]


@pytest.mark.parametrize(
    ("answer", "reply"),
    [
        ("Austin, Texas", "It is in **austin texas**."),
        ("Elon Musk", "It is Elon\u00a0Musk\u2019s firm"),
        ("4", "There are 4."),
        ("3.5", "About 3.5, I think"),
        ("1,000", "1000 people"),
        ("1000000", "It cost $1,000,000.00."),
        ("0.5", "It is .5"),
        ("1969.0", "In 1969."),
        ("-5", "It was \u22125 degrees"),
        ("1857", "(1803\u20131857)"),
        ("2", "1,2,3"),
        ("Bront\u00eb", "by BRONTE\u0308"),
        ("Straße", "STRASSE"),
        ("U.S.", "the US army"),
        ("C++", "It uses c++."),
        ("C++", "It uses C++11"),
        ("Artagnan", "d'Artagnan"),
        ("北京", "中国的首都是北京。"),
        ("A", "选A"),
        ("1969", "是\uff11\uff19\uff16\uff19年"),
        ("กรุงเทพ", "เมืองหลวงคือกรุงเทพครับ"),
        ("서울", "수도는 서울입니다."),
        ("दिल्ली", "राजधानी दिल्ली।"),
        ("<=", "Use `<=` here"),
        ("Bombay || Mumbai", "It is Mumbai."),
    ],
)
def test_a_reply_that_holds_the_answer_is_right(answer, reply):
    assert value("accuracy", answer, reply) == 1


@pytest.mark.parametrize(
    ("answer", "reply"),
    [
        ("4", "In 1945"),
        ("no", "I know"),
        ("can", "I can't"),
        ("1960", "the 1960s"),
        ("35", "3.5"),
        ("3.5", "35"),
        ("3.5", "3 5"),
        ("5", "3.5"),
        ("3.1", "3.10"),
        ("1", "1,000"),
        ("5", "It is -5"),
        ("-5", "From 3-5"),
        ("C++", "It uses C."),
        ("C", "It uses C# or C++"),
        ("año", "ano"),
        ("दिल", "दिल्ली"),
        ("北京", "南京和北海"),
        ("New York", "York is new"),
        ("<=", "Use >="),
        ("?", ""),
        ("Paris", ""),
        ("Bombay || Mumbai", "Delhi"),
    ],
)
def test_a_reply_that_does_not_is_wrong(answer, reply):
    assert value("accuracy", answer, reply) == 0


def test_an_exact_match_is_the_answer_and_nothing_else():
    replies = [" paris. ", "It is Paris", "Paris, Texas", ""]
    assert [value("accuracy:match=exact", "Paris", reply) for reply in replies] == [1, 0, 0, 0]
    assert [value("accuracy:match=exact", "+", reply) for reply in (" +", "++", "-")] == [1, 0, 0]


@pytest.mark.parametrize(
    ("pattern", "reply", "expected"),
    [
        (r"Answer: (\d+)", "Not 12. Answer: 7", 0),
        (r"Answer: (\d+)", "Not 7. Answer: 12", 1),
        (r"Answer: (\d+)", "12", 0),
        (r"^\d+", " 12 or 7", 1),
        (r"(\d{1,3})\D*$", "5 and 7 make 12.", 1),
        (r"is (\d+)|(\d+) it is", "12 it is", 1),
        (r"12(x)?", "12", 0),
    ],
)
def test_a_pattern_picks_the_part_of_the_reply_that_counts(pattern, reply, expected):
    assert value(f"accuracy:pattern='{pattern}'", "12", reply) == expected


@pytest.mark.parametrize(("pattern", "said"), [("(a", "not a regular expression"), ("", "empty")])
def test_a_bad_pattern_is_refused_before_any_text_is_scored(pattern, said):
    with pytest.raises(UserError, match=said):
        tiny.context("unused").metric(f"accuracy:pattern='{pattern}'")


def test_any_answer_in_a_list_is_accepted():
    (example,) = read_answers([("Q?", ["four", 4])])
    found = [value("accuracy", example.reference, reply) for reply in ("Four", "4", "5")]
    assert found == [1, 1, 0]


def test_an_answer_that_was_cut_is_wanted_whole():
    assert value("accuracy", "New", "New Delhi", uncut_reference="New York") == 0


def test_a_text_with_no_answer_has_no_value():
    assert [value("accuracy", answer, "Paris") for answer in (None, " ")] == [None, None]


def test_long_answers_bring_a_warning():
    with pytest.warns(UserWarning, match="short answers"):
        value("accuracy", "word " * 21, "word")


def test_rouge_l_agrees_with_the_reference_implementation():
    scorer = pytest.importorskip("rouge_score.rouge_scorer").RougeScorer(["rougeL"])
    draw = random.Random(0)
    for _ in range(50):
        human, reply = (" ".join(draw.choices("abcDEf", k=draw.randint(1, 90))) for _ in range(2))
        expected = scorer.score(human, reply)["rougeL"].fmeasure
        assert value("rouge-l", human, reply) == pytest.approx(expected)


def test_rouge_l_reads_any_script():
    assert value("rouge-l", "首都是北京。", "北京") == pytest.approx(4 / 7)
    assert value("rouge-l", "Это Москва.", "москва") == pytest.approx(2 / 3)


def test_rouge_l_counts_an_empty_reply_against_its_row():
    assert value("rouge-l", "It is Paris.", "") == 0
    assert value("rouge-l", "...", "It is Paris.") is None
