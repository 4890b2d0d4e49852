"""The page answers first, explains its columns, keeps text as text, and fits a phone."""

from pathlib import Path

import pytest

import daemon_eval
import made_up
from daemon_eval import report
from made_up import FAR, HOSTILE, NEAR


def test_it_opens_with_the_verdict_and_explains_every_column(page, show):
    show()
    verdict, chart, figures = (page.locator(x).first for x in (".verdict", "figure", "table"))
    assert verdict.locator("strong").inner_text().strip() == f"{NEAR} is the nearest to human text."
    assert verdict.bounding_box()["y"] < chart.bounding_box()["y"] < figures.bounding_box()["y"]
    assert chart.bounding_box()["y"] < page.viewport_size["height"]
    meanings = dict(zip(*(page.locator(x).all_inner_texts() for x in ("dt", "dd")), strict=True))
    assert list(meanings) == ["distance", "right", "loops", "topic", "gap"]
    assert meanings["distance"] == "What <u>distance</u> means. Lower is better."
    assert meanings["right"].endswith("Higher is better.")
    assert meanings["loops"].endswith("Nearer to human is better.")
    assert "passed over: falls into loops" in figures.inner_text()

    # What looks like markup is shown as it is.
    assert HOSTILE in figures.locator(".name").all_text_contents()
    assert HOSTILE in page.locator("p.text").all_text_contents()
    assert HOSTILE in chart.locator(".annotation-text").all_text_contents()
    assert page.locator("img, i, u, .plot a").count() == 0
    assert page.title() == "m on d · daemon-eval report"


@pytest.mark.parametrize("size", ["phone"])
def test_on_a_phone_the_names_stay_in_view_and_charts_can_be_read(page, show, drawn):
    show()
    for title in page.locator("figure h3").all_inner_texts():
        drawn(title)
    page.locator(".figures td").last.scroll_into_view_if_needed()
    name, last = (page.locator(f".figures tbody {x}").last.bounding_box() for x in ("th", "td"))
    assert 0 <= name["x"] < name["x"] + name["width"] <= last["x"] < 390 - last["width"]
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    measure = """texts => texts.map(text => {
        const { left, right } = text.getBoundingClientRect();
        return [parseFloat(getComputedStyle(text).fontSize) * text.getScreenCTM().a, left, right];
    })"""
    sizes, lefts, rights = zip(*page.locator(".plot text").evaluate_all(measure), strict=True)
    assert min(sizes) >= 12 and min(lefts) >= 0 and max(rights) <= 390

    # At the end of a comparison, every figure is on the screen and the names are still above them.
    page.locator(".compare tr").last.evaluate("line => line.scrollIntoView({ block: 'center' })")
    ends = "all => all.map(each => each.getBoundingClientRect().right)"
    assert max(page.locator(".compare td").evaluate_all(ends)) <= 390
    links, names = (page.locator(x).bounding_box() for x in (".parts", ".compare thead"))
    assert names["y"] == pytest.approx(links["height"], abs=1)


def test_any_two_rows_are_compared_by_the_stored_tests(page, show):
    show()

    def line(column):
        return page.locator(".compare tr", has_text=column).first.inner_text().split()

    assert [page.get_by_label(f"Row {x}").input_value() for x in "AB"] == [NEAR, HOSTILE]
    summary = page.locator(".compare [role=status]")
    assert "were not tested" in summary.inner_text()
    for a, b, ahead in ((NEAR, FAR, "A"), (FAR, NEAR, "B")):
        page.get_by_label("Row A").select_option(a)
        page.get_by_label("Row B").select_option(b)
        assert f"{ahead} is better by 10 " in " ".join(line("distance"))
        assert line("distance")[-3:] == ["<", "0.001", "0.0040"]
        assert summary.inner_text().startswith(f"{NEAR} is clearly better on distance. Neither")
        assert page.locator(".compare thead .name").all_text_contents()[:2] == [a, b]
        assert "human text: 50.0" in " ".join(line("topic"))
        unclear = f"No clear difference {ahead} seems better, by 5. It would take about 1,200"
        assert unclear in " ".join(line("right"))
    page.get_by_text("Read their texts side by side").click()
    page.wait_for_function("() => document.querySelector('[name=beside]').value")
    assert page.locator("article").first.locator(".name").all_text_contents() == [FAR, NEAR]


@pytest.mark.slow
def test_each_table_of_a_report_has_its_own_links(page, show):
    show([made_up.table(), made_up.table(examples="others")])
    page.locator("section").nth(1).get_by_role("link", name="40.0").click()
    page.wait_for_function("() => document.querySelector('#texts-2 [name=row]').value")
    assert page.locator("#texts-2 p.text").first.text_content() == made_up.LOOP
    assert page.locator("#texts-1 [name=row]").input_value() == ""


@pytest.mark.slow
def test_merged_tables_and_those_of_earlier_releases_open(page, show):
    show(Path(__file__).parents[2] / "results" / "format-1" / "run")
    assert "no verdict" in page.locator(".verdict").inner_text()
    assert "Δref is no independent evidence" in page.locator("figcaption").first.inner_text()
    assert page.get_by_text("Fit of daemon").is_visible()
    assert page.get_by_text("μ is the metric's weight").is_visible()
    assert "30 of 30 texts" in page.locator("#texts-1 [role=status]").inner_text()
    show([made_up.table(), made_up.table({"reference": (0, 50), "beam": (3, 4, 5, 6, 7)})])
    assert "no verdict" in page.locator(".verdict").inner_text()
    assert "beam" in page.locator(".lead .annotation-text").all_text_contents()


@pytest.mark.slow
@pytest.mark.parametrize("size", ["desktop"])
def test_real_runs_open_with_seeds_and_without_human_texts(page, show, small, encoder_folder):
    small |= {"metrics": ["mmd", "coherence", "diversity", "delta-ref"], "encoder": encoder_folder}
    small["featurisers"] = [encoder_folder]
    show(daemon_eval.run(**small | {"decoders": ["nucleus:p=[0.3,0.9]"]}, seeds=2))
    titles = page.locator("figure h3").all_inner_texts()
    assert titles[0] == "Nearness to human text against coherence"
    assert titles[-2:] == ["coherence against diversity", "Δref against cost"]
    assert page.locator(".lead .annotation-text").all_text_contents().count("human text") == 2
    assert "distance from human text" in page.locator("dd").first.inner_text()
    page.locator(".card", has_text="seed 1").first.get_by_role("link").click()
    page.get_by_text("1 of 60 texts").wait_for()

    texts, prompts = {"one": [" a b c d e"] * 3}, ["x", "y", "z"]
    show(daemon_eval.score(texts, prompts, model=small["model"], metrics=["diversity"]))
    assert page.locator("dd").inner_text().endswith("No better end.")
    assert page.locator("p.text").all_text_contents() == [" a b c d e"] * 3


@pytest.mark.slow
@pytest.mark.parametrize("size", ["desktop"])
def test_a_large_report_shows_few_texts_at_once_and_says_what_it_leaves_out(page, tmp_path):
    figures = {"reference": (0, 50)} | {f"row-{n}": (n, n, n, n, n) for n in range(20)}
    report(made_up.table(figures, prompts=2003), out=tmp_path / "large.html")
    page.goto((tmp_path / "large.html").as_uri())
    page.get_by_text("42,000 of 42,000 texts").wait_for()
    assert "The last 3 prompts are left out" in page.locator("#texts-1 .note").inner_text()
    assert page.locator("#texts-1 .card").count() == 21


def test_a_name_that_is_not_utf_8_does_not_stop_the_report():
    assert "?row=caf%3F" in report(made_up.table({"caf\udce9": (1, 2, 3, 4, 5)}), "html")


def test_the_page_is_the_same_each_time():
    assert report(made_up.table(), "html") == report(made_up.table(), "html")
