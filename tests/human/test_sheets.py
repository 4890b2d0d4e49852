import json
from collections import Counter

import pytest

import daemon_eval
from daemon_eval import UserError
from daemon_eval.cli import main
from daemon_eval.human import correlate, rank, read_judgments, sheet
from daemon_eval.human.sheet_key import Question, SheetKey

HOSTILE = "</script><img src=x onerror=\"document.title='run'\"> <!-- {{ 1 }} &amp;"
STARS = {"nucleus:p=0.9": 1, "greedy": 2, "daemon": 3, "reference": 4}  # Each text shows its stars.


def stars(prompt, continuation):
    return continuation.count("*")


@pytest.fixture(scope="module")
def run(tmp_path_factory, tiny_folder):
    out = tmp_path_factory.mktemp("run")
    texts = {name: [f" {'*' * n} {HOSTILE}"] * 12 for name, n in STARS.items()}
    prompts, references = [f"<b>{n}</b>" for n in range(12)], texts.pop("reference")
    settings = {"model": tiny_folder, "metrics": [stars], "max_new_tokens": 120, "out": out}
    daemon_eval.score(texts, prompts, references, **settings)
    return out


@pytest.fixture
def page(browser):
    page, trouble = browser.new_context(has_touch=True).new_page(), []
    page.on("request", lambda r: r.url.startswith(("file:", "blob:")) or trouble.append(r.url))
    page.on("pageerror", lambda error: trouble.append(error))
    yield page
    assert trouble == []


def enter(page, name):
    page.get_by_label("Your name").fill(name)
    page.keyboard.press("Enter")


def shown(page):
    return page.locator("#texts p").all_text_contents()


def saved(page, path):
    with page.expect_download() as download:
        page.keyboard.press("s")
    download.value.save_as(path)


def pressed(page):
    return page.locator("[aria-pressed=true]").all_text_contents()


def begin(page, run, folder, traits):
    """Open a sheet of four ratings from 1 to 5, as the rater H."""
    made = sheet(run, folder / "s.html", traits=traits, scale=5, questions=4)
    page.goto(made.page.as_uri())
    enter(page, "H")
    return made


def write_answers(key, folder, ratings):
    """Write the file of each rater, who gave these ratings to the first questions."""
    for number, (rater, own) in enumerate(ratings.items()):
        whose = {"sheet": key.name, "session": rater, "saved": "", "annotator": rater}
        rows = [whose | {"question": n, "trait": "wit", "answer": a} for n, a in enumerate(own)]
        (folder / f"{number}.json").write_text(json.dumps(rows))


@pytest.fixture
def key(tmp_path):
    """Give the key of a sheet on which x and y are each rated twice, from 1 to 5."""
    questions = [Question(n, n, n, None, {}, [name], [name]) for n in "12" for name in "xy"]
    (key := SheetKey({"wit": ""}, 5, questions)).save(tmp_path)
    return key


def test_answers_saved_in_a_browser_are_ranked_and_correlated(page, run, tmp_path):
    made = sheet(run, tmp_path / "sheet.html", traits=["more", "<i>fewer=Has it?"], questions=12)
    page.goto(made.page.as_uri())
    enter(page, "Sam & <b>")
    for number in range(12):
        texts = shown(page)
        assert [text.lstrip("* ") for text in texts] == [HOSTILE] * 2
        more, fewer = "ab" if stars("", texts[0]) > stars("", texts[1]) else "ba"
        page.keyboard.press("t" if number == 5 else more)
        if number == 5:  # A wrong answer is saved, and then mended after a reload.
            saved(page, tmp_path / "answers" / "z-early.json")
            page.reload()
            assert shown(page) == texts
            assert pressed(page) == ["Tie"]
            page.keyboard.press("ArrowUp")
            page.keyboard.press(more)
        page.keyboard.press(fewer)
    assert "All answered" in page.get_by_role("status").text_content()
    assert (page.title(), page.locator("img, i").count()) == ("Rating sheet", 0)
    saved(page, tmp_path / "answers" / "late.json")

    found = rank(tmp_path / "answers", run)
    more, fewer = found.groups["more"], found.groups["<i>fewer"]
    assert [each.name for each in fewer.systems] == list(STARS)
    assert [each.name for each in more.systems] == list(STARS)[::-1]
    assert [(each.wins, each.ties, each.losses) for each in more.pairs] == [(2, 0, 0)] * 6
    against = correlate(tmp_path / "answers", made.key, metrics=[stars]).groups
    assert [against[t]["stars"].per_text.accuracy.value for t in ("more", "<i>fewer")] == [100, 0]
    for file in (made.page, tmp_path / "answers" / "late.json"):
        assert [n for n in STARS if n.partition(":")[0] in file.read_text().lower()] == []


def test_two_raters_can_rate_on_a_scale_in_one_browser(page, run, tmp_path, monkeypatch):
    flags = ["--scale=4", "--trait=stars", "--questions=4", f"--out={tmp_path / 's.html'}"]
    assert main(["human", "sheet", str(run), *flags]) == 0
    page.goto((tmp_path / "s.html").as_uri())
    for name in ("one", "two"):
        enter(page, name)
        for _ in range(3):
            page.keyboard.press(str(stars("", *shown(page))))
        page.get_by_role("button", name=str(stars("", *shown(page))), exact=True).click()
        saved(page, tmp_path / f"{name}.json")
        page.get_by_text(f"Not {name}?").click()
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match="key was not found"):
        rank(tmp_path)
    monkeypatch.chdir(run)
    found = rank(tmp_path)
    assert {each.name: each.mean.value for each in found.systems} == STARS
    assert (found.judgments, found.agreement.alpha) == (8, pytest.approx(1))


@pytest.mark.parametrize("pointer", ["mouse", "finger"])
def test_a_double_click_gives_one_answer(page, run, tmp_path, pointer):
    begin(page, run, tmp_path, ["wit"])
    button = page.get_by_role("button", name="3", exact=True)
    box = button.bounding_box()
    spot = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    if pointer == "mouse":
        page.mouse.dblclick(*spot)
    else:
        page.touchscreen.tap(*spot)
        page.touchscreen.tap(*spot)
    assert (page.locator("#place").text_content(), pressed(page)) == ("Question 2 of 4", [])
    page.wait_for_timeout(500)
    button.click()
    assert page.locator("#place").text_content() == "Question 3 of 4"


def test_a_key_after_the_last_answer_changes_nothing(page, run, tmp_path):
    begin(page, run, tmp_path, ["wit", "tact"])
    page.keyboard.type("12" * 4 + "5")
    assert pressed(page) == ["1", "2"]
    page.keyboard.press("ArrowUp")
    page.keyboard.type("45")
    assert pressed(page) == ["1", "4"]


def test_a_name_that_rank_takes_for_the_same_brings_the_answers_back(page, run, tmp_path):
    begin(page, run, tmp_path, ["wit", "tact"])
    page.keyboard.press("4")
    for name, expected in {
        "h": ["4"],
        "\N{FULLWIDTH LATIN SMALL LETTER H}.": ["4"],
        "Hy": [],
    }.items():
        page.locator("#leave").click()
        enter(page, name)
        assert pressed(page) == expected


def test_answers_that_an_earlier_release_kept_in_the_browser_come_back(page, run, tmp_path):
    made = begin(page, run, tmp_path, ["wit", "tact"])
    # Release 0.3.1 kept a record for each spelling, even if it held no answer.
    for name, answer in {"Al": 2, "AL": 3, "Bo": 4, "bo": None}.items():
        record = {"rater": name, "session": name, "order": [0, 1, 2, 3], "at": 0}
        record |= {"swapped": [False] * 4, "answers": [[answer, None]] + [[None, None]] * 3}
        stored = [f"{made.key.stem} of {name}", json.dumps(record)]
        page.evaluate("stored => localStorage.setItem(...stored)", stored)
    for name, expected in {"Al": "2", "AL": "3", "bo": "4"}.items():
        page.locator("#leave").click()
        enter(page, name)
        assert pressed(page) == [expected]


def test_the_sheet_and_rank_count_the_missing_answers(page, run, tmp_path):
    begin(page, run, tmp_path, ["wit", "tact"])
    status, folder = page.get_by_role("status"), tmp_path / "answers"
    saved(page, folder / "none.json")
    assert "8 of 8 answers missing" in status.text_content()
    with pytest.raises(UserError, match=r"8 of 8 from H\."):
        rank(folder, run)
    page.keyboard.type("123")
    saved(page, folder / "some.json")
    assert "5 of 8 answers missing" in status.text_content()
    found = rank(folder, run)
    assert found.judgments == 3 and "5 of 8 from H." in " ".join(found.notes)
    page.keyboard.type("45123")
    saved(page, folder / "all.json")
    assert "missing" not in status.text_content() + repr(rank(folder, run))


def test_missing_answers_are_counted_for_each_rater_in_files_that_omit_them(key, tmp_path):
    write_answers(key, tmp_path, {"Al": [1, 2, 3, 4], "al": [1], "Bo": [2], "Cy": [1, 2, 3]})
    note = f"Answers missing from the sheet {key.name}: 3 of 4 from Bo, 1 of 4 from Cy."
    assert note in rank(tmp_path, tmp_path).notes


def test_an_interval_stays_within_the_scale_of_the_sheet(key, tmp_path):
    write_answers(key, tmp_path, {"Al": [2, 3, 4, 2]})
    found = rank(tmp_path, tmp_path)
    assert [(each.mean.low, each.mean.high) for each in found.systems] == [(1, 5)] * 2


def test_pairs_and_prompts_are_drawn_evenly_on_random_sides(run, tmp_path):
    made = sheet(run, tmp_path / "s.html", against="daemon", questions=1000)
    questions = json.loads(made.key.read_text())["questions"]
    assert len({(each["item"], *sorted(each["systems"])) for each in questions}) == 36
    assert made.questions == 36
    assert 8 < Counter(each["systems"].index("daemon") for each in questions)[0] < 28
    few = json.loads(sheet(run, made.page, questions=12).key.read_text())["questions"]
    assert len({each["item"] for each in few}) == 12
    assert sheet(run, made.page, against="daemon", questions=1000) == made


def test_single_texts_are_rated_on_the_same_prompts(run, tmp_path):
    made = sheet(run, tmp_path / "s.html", traits="fluency", scale=5, questions=8)
    key = json.loads(made.key.read_text())
    assert list(Counter(each["item"] for each in key["questions"]).values()) == [len(STARS)] * 2
    assert list(key["traits"]) == ["fluency"]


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


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"systems": ["gredy"]}, "Did you mean 'greedy'"),
        ({"systems": ["greedy"]}, "takes two systems"),
        ({"questions": 5}, "takes 6 questions"),
        ({"scale": 100}, "from 2 to 9"),
    ],
)
def test_bad_options_are_named(run, tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        sheet(run, tmp_path / "s.html", **options)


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
