"""The charts hide nothing, and can be hovered and saved."""

from itertools import combinations
from pathlib import Path
from xml.etree import ElementTree

import pytest

import made_up
from made_up import FAR, HOSTILE, NEAR


def boxes(locator):
    return locator.evaluate_all("all => all.map(each => each.getBoundingClientRect().toJSON())")


def label_boxes(chart):
    """Measure the letters alone, since Firefox counts their halo in a text's rectangle."""
    measure = """all => all.map(text => {
        const [box, { e, f }] = [text.getBBox(), text.getScreenCTM()];
        return new DOMRect(e + box.x, f + box.y, box.width, box.height).toJSON();
    })"""
    return chart.locator(".annotation-text").evaluate_all(measure)


def overlap(a, b):
    across = min(a["right"], b["right"]) - max(a["left"], b["left"])
    return across > 0 and min(a["bottom"], b["bottom"]) > max(a["top"], b["top"])


def saved(page, chart, kind, path):
    with page.expect_download() as download:
        chart.get_by_role("button", name=f"Save {kind}").click()
    download.value.save_as(path)
    return path.read_bytes()


def test_no_row_and_no_box_is_hidden_and_every_axis_is_linear(page, show, drawn):
    show()
    lead = page.locator(".lead")
    assert lead.locator("h3").inner_text() == "Nearness to human text against right"
    assert lead.locator(".annotation-text").all_text_contents()[:4] == [
        "greedy",
        FAR,
        NEAR,
        HOSTILE,
    ]
    assert not any(overlap(*pair) for pair in combinations(label_boxes(lead), 2))
    assert [lead.locator(bar).count() for bar in (".xerror", ".yerror")] == [4, 4]
    colours = lead.locator(".xerror").evaluate_all("all => all.map(each => each.style.stroke)")
    assert len(set(colours)) == 4

    # The last two rows have equal figures, so the last is a ring around the other.
    inner, outer = boxes(lead.locator(".point"))[2:]
    assert outer["left"] < inner["left"] < inner["right"] < outer["right"]
    assert lead.locator(".point").last.evaluate("point => point.style.fill") == "none"
    assert lead.get_by_text("A ring is a row").is_visible()

    # Every human text scores 0, so that box has no width.
    *_, quartile, median = boxes(drawn("text by text").locator(".point"))[:5]
    assert quartile["top"] < median["top"] - 3 and quartile["bottom"] > median["bottom"] + 3

    ticks = drawn("gap against cost").locator(".ytick text").all_text_contents()
    assert len(ticks) > 3 and [int(x) for x in ticks] == [
        int(ticks[1]) * n for n in range(len(ticks))
    ]


def test_a_chart_can_be_hovered_narrowed_and_saved(page, show, tmp_path):
    show()
    lead = page.locator(".lead")
    lead.locator(".plot").scroll_into_view_if_needed()
    point = boxes(lead.locator(".point"))[2]
    page.mouse.move(point["x"] + point["width"] / 2, point["y"] + point["height"] / 2)
    hover = lead.locator(".hovertext").text_content()
    assert NEAR in hover and HOSTILE in hover and "distance: 10.0 (9.00–12.0)" in hover

    lead.get_by_label("Show the rows that were passed over").uncheck()
    lead.locator(".annotation-text", has_text="greedy").wait_for(state="detached")
    assert max(map(float, lead.locator(".xtick text").all_text_contents())) < 30
    picture = ElementTree.fromstring(saved(page, lead, "SVG", tmp_path / "chart.svg"))
    assert HOSTILE in "".join(picture.itertext()) and "greedy" not in "".join(picture.itertext())
    assert saved(page, lead, "PNG", tmp_path / "chart.png").startswith(b"\x89PNG")


@pytest.mark.slow
def test_crowded_rows_get_numbers_and_a_key(page, show, tmp_path):
    names = [f"sample:temperature=0.7,top-p=0.9,min-p=0.05,top-k={k}" for k in range(18)]
    crowd = {name: (1, 50, 2, 75 + n % 5 / 2, 10 + n / 9) for n, name in enumerate(names)}
    show(made_up.table(made_up.FIGURES | crowd))
    lead = page.locator(".lead")
    labels = lead.locator(".annotation-text")
    assert {NEAR, "5"} <= set(labels.all_text_contents())
    assert not any(overlap(*pair) for pair in combinations(label_boxes(lead), 2))
    assert lead.locator(".key label").nth(4).inner_text().split()[0] == "5"
    assert lead.locator(".key .name").nth(4).text_content() == names[0]
    assert f"5: {names[0]}" in saved(page, lead, "SVG", tmp_path / "chart.svg").decode()


@pytest.mark.slow
def test_the_first_chart_uses_the_columns_that_there_are(page, show):
    for absent, title, axis in [
        (["right"], "Nearness to human text against topic", "distance"),
        (["distance"], "Nearness to human text against right", "gap"),
        (["right", "topic"], "Nearness to human text", "distance"),
    ]:
        show(made_up.without(*absent))
        assert page.locator(".lead h3").inner_text() == title
        assert f"{axis}: lower is better" in page.locator(".lead text").all_text_contents()
    show(made_up.without("distance", "gap"))
    assert page.locator(".lead figure").count() == 0


@pytest.mark.slow
def test_only_columns_with_a_spread_of_scores_get_a_box_plot(page, show):
    show()
    for column, count in [("distance", 1), ("topic", 2), ("right", 1)]:
        page.get_by_label("Column").select_option(column)
        assert page.locator(".of-column figure").count() == count


def test_a_run_of_an_earlier_release_keeps_its_charts(show, drawn):
    show(Path(__file__).parents[2] / "results" / "format-1" / "run")
    for title in ("coherence against diversity", "Δref against cost"):
        assert drawn(title).locator(".trace").count() > 1
