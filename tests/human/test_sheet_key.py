import json
from pathlib import Path
from statistics import stdev

import pytest

import daemon_eval
from daemon_eval.human import correlate, rank, read_judgments, sheet
from daemon_eval.human.sheet_key import Question, SheetKey
from starred import stars

FORMAT_1 = Path(__file__).parent / "format-1"  # Release 0.3.1 and its page stored these files.


def write_answers(key, folder, answers):
    """Write the file of each rater, who gave these answers to the first questions."""
    for number, (rater, own) in enumerate(answers.items()):
        whose = {"sheet": key.name, "session": rater, "saved": "", "annotator": rater}
        rows = [whose | {"question": n, "trait": "wit", "answer": a} for n, a in enumerate(own)]
        (folder / f"{number}.json").write_text(json.dumps(rows))


@pytest.fixture
def key(tmp_path):
    """Give the key of a sheet on which x and y are each rated twice, from 1 to 5."""
    questions = [Question(n, n, n, None, {}, [name], [name]) for n in "12" for name in "xy"]
    (key := SheetKey({"wit": ""}, 5, questions)).save(tmp_path)
    return key


@pytest.fixture
def key_with_ties(tmp_path):
    """Give the key of a sheet that asks about four pairs, and leaves out two of equal texts."""
    texts = [["*" * n, ""] for n in range(1, 5)] + [["same", "same"]] * 2
    pairs = [
        Question(n, n, n, None, {}, ["x", "y"], own) for n, own in zip("123456", texts, strict=True)
    ]
    (key := SheetKey({"wit": ""}, None, pairs[:4], pairs[4:])).save(tmp_path)
    return key


def outcomes(found):
    return [(each.a, each.b, each.wins, each.ties, each.losses) for each in found.pairs]


def test_equal_texts_are_ties_in_proportion_to_the_answers_given(key_with_ties, tmp_path):
    write_answers(key_with_ties, tmp_path, {"Al": ["first"] * 4, "Bo": ["first"] * 2, "Cy": [None]})
    found = rank(tmp_path, tmp_path)
    assert outcomes(found) == [("x", "y", 6, 3, 0)]
    assert "3 are ties between equal texts" in found.notes[1]
    assert found.notes[0].endswith("2 of 4 from Bo, 4 of 4 from Cy.")


def test_ties_that_were_not_asked_add_nothing_to_agreement(key_with_ties, tmp_path):
    write_answers(key_with_ties, tmp_path, {"Al": ["first"] * 4, "Bo": ["second"] * 4})
    agreement = rank(tmp_path, tmp_path).agreement
    assert (agreement.items, agreement.same) == (4, 0)


def test_ties_that_were_not_asked_add_nothing_to_a_correlation(key_with_ties, tmp_path):
    plain = SheetKey(key_with_ties.traits, None, key_with_ties.questions)
    plain.save(tmp_path)
    figures = []
    for key in (key_with_ties, plain):
        write_answers(key, tmp_path, {"Al": ["second", "tie", "first", "first"]})
        figures.append(correlate(tmp_path, tmp_path, metrics=[stars])["stars"].per_text)
    assert figures[0].kendall.value == figures[1].kendall.value > 0


def test_the_keys_and_answers_of_an_earlier_release_open_whole():
    pairs, ratings = (rank(FORMAT_1 / f"{name}.json", FORMAT_1) for name in ("pairs", "ratings"))
    daemon, sample = "daemon:candidates=4", "sample:temperature=1 (tuned)"
    assert outcomes(pairs) == [
        (daemon, "reference", 2, 0, 0),
        (daemon, sample, 1, 1, 0),
        ("reference", sample, 2, 0, 0),
    ]
    means = {each.name: each.mean.value for each in ratings.systems}
    assert means == {"reference": 4.5, daemon: 2.5, sample: 2.5}


def test_missing_answers_are_counted_for_each_rater_in_files_that_omit_them(key, tmp_path):
    write_answers(key, tmp_path, {"Al": [1, 2, 3, 4], "al": [1], "Bo": [2], "Cy": [1, 2, 3]})
    note = f"Answers missing from the sheet {key.name}: 3 of 4 from Bo, 1 of 4 from Cy."
    assert note in rank(tmp_path, tmp_path).notes


def test_an_interval_stays_within_the_scale_of_the_sheet(key, tmp_path):
    write_answers(key, tmp_path, {"Al": [2, 3, 4, 2]})
    found = rank(tmp_path, tmp_path)
    assert [(each.mean.low, each.mean.high) for each in found.systems] == [(1, 5)] * 2
    z_scores = [(end - 2.75) / stdev([2, 3, 4, 2]) for end in (1, 5)]
    assert [[each.low, each.high] for each in found.systems] == [pytest.approx(z_scores)] * 2


def test_answers_are_grouped_by_a_column_of_the_corpus(tmp_path):
    questions = [
        Question(topic, topic, "p", None, {"topic": topic}, ["x", "y"], ["a", "b"])
        for topic in ("sea", "land")
    ]
    saved_key = (key := SheetKey({"wit": ""}, None, questions)).save(tmp_path)
    whose = {"sheet": key.name, "session": "s", "saved": "", "annotator": "p", "trait": "wit"}
    answers = [whose | {"question": n, "answer": a} for n, a in enumerate(["first", "second"])]
    (tmp_path / "a.json").write_text(json.dumps(answers))
    groups = rank(tmp_path / "a.json", saved_key, by="columns.topic").groups
    assert {name: own.systems[0].name for name, own in groups.items()} == {"sea": "x", "land": "y"}


def test_judgments_of_a_conversation_keep_its_messages(tiny_folder, tmp_path):
    turns = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Why?"}]
    settings = {"model": tiny_folder, "metrics": [stars], "out": tmp_path / "run"}
    daemon_eval.score({"a": ["*"], "b": ["**"]}, [turns], **settings)
    sheet(tmp_path / "run", tmp_path / "sheet.html", traits=["more"], questions=1)
    (key,) = (tmp_path / "run" / "keys").iterdir()
    answer = {"sheet": key.stem, "session": "s", "saved": "1", "annotator": "Sam", "question": 0}
    (tmp_path / "a.jsonl").write_text(json.dumps(answer | {"trait": "more", "answer": "first"}))
    (row,) = read_judgments(tmp_path / "a.jsonl", tmp_path / "run").table.itertuples()
    assert daemon_eval.messages_of(row.prompt) == turns
