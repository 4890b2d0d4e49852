import json

import pytest

from daemon_eval import UserError
from daemon_eval.cli import main
from daemon_eval.human import correlate, rank, sheet
from starred import MARKUP, STARS, stars

# This is true if nothing covers the top left corner of the element, and it is on the screen.
IS_IN_VIEW = """element => {
    const { left, top } = element.getBoundingClientRect();
    return element.contains(document.elementFromPoint(left + 8, top + 8));
}"""


def enter(page, name):
    page.get_by_label("Your name").fill(name)
    page.keyboard.press("Enter")


def shown(page):
    return page.locator("#texts p").all_text_contents()


def pressed(page):
    return page.locator("[aria-pressed=true]").all_text_contents()


def begin(page, run, folder, traits):
    """Open a sheet of four ratings from 1 to 5, as the rater H."""
    made = sheet(run, folder / "s.html", traits=traits, scale=5, questions=4)
    page.goto(made.page.as_uri())
    enter(page, "H")
    return made


def place(page):
    return page.locator("#place").text_content()


def focused(page):
    return page.evaluate("document.activeElement.value ?? document.activeElement.ariaLabel")


def centre(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


@pytest.fixture
def save(page, tmp_path_factory):
    """Give a function that saves the answers, and moves the downloaded file to a path."""
    downloads = tmp_path_factory.getbasetemp() / "downloads"

    def save_to(path):
        earlier = set(downloads.glob("*"))
        page.keyboard.press("s")
        # Playwright reports no download in Firefox, so the folder is watched.
        for _ in range(200):
            page.wait_for_timeout(50)
            for file in set(downloads.glob("*")) - earlier:
                if file.suffix in ("", ".json") and file.stat().st_size:
                    path.parent.mkdir(exist_ok=True)
                    return file.rename(path)
        pytest.fail("No file was downloaded.")

    return save_to


@pytest.fixture(scope="module")
def long_run(scored):
    texts = {name: [f" {name * 200} {MARKUP}" + "\nA line." * 60] * 2 for name in "xy"}
    return scored(texts, [f"{n} {MARKUP} " * 30 for n in range(2)])


def test_answers_saved_in_a_browser_are_ranked_and_correlated(page, save, run, tmp_path):
    made = sheet(run, tmp_path / "sheet.html", traits=["more", "<i>fewer=Has it?"], questions=12)
    page.goto(made.page.as_uri())
    enter(page, "Sam & <b>")
    for number in range(12):
        texts = shown(page)
        assert [text.lstrip("* ") for text in texts] == [MARKUP] * 2
        more, fewer = "ab" if stars("", texts[0]) > stars("", texts[1]) else "ba"
        page.keyboard.press("t" if number == 5 else more)
        if number == 5:  # A wrong answer is saved, and then mended after a reload.
            save(tmp_path / "answers" / "z-early.json")
            page.reload()
            assert shown(page) == texts
            assert pressed(page) == ["Tie"]
            page.keyboard.press("Shift+ArrowUp")
            page.keyboard.press(more)
        page.keyboard.press(fewer)
    assert "All answered" in page.get_by_role("status").text_content()
    assert (page.title(), page.locator("img, i").count()) == ("Rating sheet", 0)
    save(tmp_path / "answers" / "late.json")

    found = rank(tmp_path / "answers", run)
    more, fewer = found.groups["more"], found.groups["<i>fewer"]
    assert [each.name for each in fewer.systems] == list(STARS)
    assert [each.name for each in more.systems] == list(STARS)[::-1]
    assert [(each.wins, each.ties, each.losses) for each in more.pairs] == [(2, 0, 0)] * 6
    against = correlate(tmp_path / "answers", made.key, metrics=[stars]).groups
    assert [against[t]["stars"].per_text.accuracy.value for t in ("more", "<i>fewer")] == [100, 0]
    for file in (made.page, tmp_path / "answers" / "late.json"):
        assert [n for n in STARS if n.partition(":")[0] in file.read_text().lower()] == []


def test_two_raters_can_rate_on_a_scale_in_one_browser(page, save, run, tmp_path, monkeypatch):
    flags = ["--scale=4", "--trait=stars", "--questions=4", f"--out={tmp_path / 's.html'}"]
    assert main(["human", "sheet", str(run), *flags]) == 0
    page.goto((tmp_path / "s.html").as_uri())
    for name in ("one", "two"):
        enter(page, name)
        for _ in range(3):
            page.keyboard.press(str(stars("", *shown(page))))
        page.get_by_role("button", name=str(stars("", *shown(page))), exact=True).click()
        save(tmp_path / f"{name}.json")
        page.get_by_text(f"Not {name}?").click()
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match="key was not found"):
        rank(tmp_path)
    monkeypatch.chdir(run)
    found = rank(tmp_path)
    assert {each.name: each.mean.value for each in found.systems} == STARS
    assert (found.judgments, found.agreement.alpha) == (8, pytest.approx(1))


@pytest.mark.parametrize("pointer", ["double click", "two clicks", "two taps"])
def test_a_double_click_gives_one_answer(page, browser, run, tmp_path, pointer):
    if pointer == "two taps" and browser.browser_type.name == "firefox":
        pytest.skip("Playwright cannot tap in Firefox")
    begin(page, run, tmp_path, ["wit", "tact"])
    page.keyboard.press("1")
    spot = centre(page.get_by_role("button", name="3", exact=True).last)
    if pointer == "double click":
        page.mouse.dblclick(*spot)
    else:
        for _ in range(2):
            (page.touchscreen.tap if pointer == "two taps" else page.mouse.click)(*spot)
    page.keyboard.press("Space")
    assert (place(page), pressed(page)) == ("Question 2 of 4", [])
    page.wait_for_timeout(500)
    page.mouse.click(*spot)
    assert pressed(page) == ["3"]


def test_a_second_click_on_start_gives_no_answer(page, run, tmp_path):
    begin(page, run, tmp_path, ["wit"])
    spot = centre(page.get_by_role("button", name="3", exact=True))
    page.locator("#leave").click()
    # On a phone, an answer can come up right where the button Start was.
    page.mouse.click(*centre(page.get_by_role("button", name="Start")))
    page.mouse.click(*spot)
    assert (place(page), pressed(page)) == ("Question 1 of 4", [])


def test_a_key_after_the_last_answer_changes_nothing(page, run, tmp_path):
    begin(page, run, tmp_path, ["wit", "tact"])
    page.keyboard.type("12" * 4)
    for key in ("5", "Enter", "Space", "ArrowUp", "ArrowRight", "5"):
        page.keyboard.press(key)
    page.reload()
    page.keyboard.press("5")
    assert pressed(page) == ["1", "2"]
    page.keyboard.press("Shift+ArrowUp")
    page.keyboard.type("45")
    assert pressed(page) == ["1", "4"]


@pytest.mark.parametrize("scale", [9, None])
def test_the_text_and_every_button_are_in_view(page, long_run, tmp_path, scale):
    made = sheet(long_run, tmp_path / "s.html", scale=scale, questions=2)
    page.goto(made.page.as_uri())
    enter(page, "Rater with a very long name " * 3)
    text, buttons = page.locator("#texts p").first, page.locator("main button")
    panel, height = page.locator("footer").bounding_box(), page.viewport_size["height"]
    assert panel["y"] - text.bounding_box()["y"] > height / 5
    tops = page.locator("footer button").evaluate_all("all => all.map((each) => each.offsetTop)")
    assert len(set(tops)) == page.get_by_role("group").count()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.keyboard.type(("1" if scale else "a") * 5)
    page.evaluate("scrollTo(0, document.body.scrollHeight)")
    page.keyboard.press("1" if scale else "a")
    assert "All answered" in page.get_by_role("status").text_content()
    assert buttons.evaluate_all(f"all => all.every({IS_IN_VIEW})")
    assert page.get_by_role("status").evaluate(IS_IN_VIEW)
    last = page.locator("#texts p").last.bounding_box()
    assert last["y"] + last["height"] <= page.locator("footer").bounding_box()["y"]


def test_tab_and_enter_give_answers_and_keep_the_focus(page, run, tmp_path):
    begin(page, run, tmp_path, ["wit", "tact"])
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    assert (pressed(page), focused(page)) == (["2"], "2")
    for key in ["Tab"] * 4 + ["Enter"] * 2:
        page.keyboard.press(key)
    assert (place(page), pressed(page), focused(page)) == ("Question 2 of 4", [], "wit")
    page.get_by_role("button", name="Back").press("Enter")
    assert pressed(page) == ["2", "1"] and page.evaluate("document.activeElement.id") == "back"


def test_the_arrows_scroll(page, long_run, tmp_path):
    begin(page, long_run, tmp_path, ["wit"])
    # A browser scrolls only what it has drawn.
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    page.keyboard.press("ArrowDown")
    page.wait_for_function("() => scrollY > 30")
    for _ in range(2):
        page.keyboard.press("ArrowUp")
    page.wait_for_function("() => scrollY === 0")


@pytest.mark.parametrize(
    ("scale", "keys", "expected"),
    [
        (None, {"ф": "KeyA", "и": "KeyB"}, ["A is better", "B is better"]),
        (None, {"q": "KeyA", "a": "KeyQ", "T": "KeyK"}, ["A is better", "Tie"]),
        (5, {"é": "Digit2", "4": "Numpad4"}, ["2", "4"]),
    ],
    ids=["russian", "letters that have moved", "french digits"],
)
def test_other_keyboard_layouts_work(page, run, tmp_path, scale, keys, expected):
    page.goto(sheet(run, tmp_path / "s.html", scale=scale).page.as_uri())
    enter(page, "H")
    for key, code in keys.items():
        page.locator("body").dispatch_event("keydown", {"key": key, "code": code})
    assert pressed(page) == expected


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


def test_the_sheet_and_rank_count_the_missing_answers(page, save, run, tmp_path):
    begin(page, run, tmp_path, ["wit", "tact"])
    status, folder = page.get_by_role("status"), tmp_path / "answers"
    save(folder / "none.json")
    assert "8 of 8 answers missing" in status.text_content()
    with pytest.raises(UserError, match=r"8 of 8 from H\."):
        rank(folder, run)
    page.keyboard.type("123")
    save(folder / "some.json")
    assert "5 of 8 answers missing" in status.text_content()
    found = rank(folder, run)
    assert found.judgments == 3 and "5 of 8 from H." in " ".join(found.notes)
    page.keyboard.type("45123")
    save(folder / "all.json")
    assert "missing" not in status.text_content() + repr(rank(folder, run))
