"""The texts can be sorted, filtered, searched and linked to, and the findings lead to them."""

import pytest

from made_up import FAR, LOOP


@pytest.fixture
def texts(page, show):
    show()
    return page.locator("#texts-1")


def numbers(part):
    return [int(x.removeprefix("Prompt ")) for x in part.locator("h3").all_inner_texts()]


def test_a_figure_leads_to_its_worst_text_which_has_a_link(page, texts):
    page.locator(".figures").get_by_role("link", name="40.0").click()
    texts.get_by_text("30 of 150 texts").wait_for()
    worst = texts.locator(".card").first
    assert worst.locator("p.text").text_content() == LOOP
    assert worst.locator(".scores li").all_inner_texts() == ["loops 90%", "topic 75", "1 more"]
    assert 0 <= texts.bounding_box()["y"] < 100

    worst.get_by_role("link", name="#25").click()
    texts.get_by_text("1 of 150 texts").wait_for()
    page.reload()
    texts.get_by_text("1 of 150 texts").wait_for()
    assert texts.locator("p.text").all_text_contents() == [LOOP]
    assert 0 <= texts.bounding_box()["y"] < 100

    texts.get_by_role("button", name="Clear").click()
    texts.get_by_label("Row").select_option(FAR)
    texts.get_by_label("Sort by").select_option("topic")
    assert numbers(texts) == list(range(29, 17, -1))
    texts.get_by_label("Order").select_option("lowest")
    for _ in range(2):
        texts.get_by_role("button", name="Show more").click()
    # The text that has no score comes last.
    assert numbers(texts) == [*range(7), *range(8, 30), 7]
    assert texts.get_by_role("button", name="Show more").is_hidden()


def test_search_takes_quotes_alike_and_marks_matches_apart_from_repeats(page, texts):
    def search(typed):
        texts.get_by_role("searchbox").fill("")
        texts.get_by_role("searchbox").click()
        page.keyboard.type(typed)
        return texts.locator("article .match").all_text_contents()

    assert search("IT'S") == [LOOP[:4], "it's", "it's"]
    colour = "mark => getComputedStyle(mark).backgroundColor"
    repeat, match = (texts.locator(f"article .{kind}").first for kind in ("repeat", "match"))
    assert "fine day" in repeat.text_content() and repeat.evaluate(colour) != match.evaluate(colour)
    assert search('"this') == ["“This"]
    assert search("k 29</") == ["k 29</"] and texts.locator(".card").count() == 5
    assert search(".*(") == [] and "0 of 150 texts" in texts.get_by_role("status").inner_text()


def test_gaps_and_phrases_lead_to_texts_that_show_them(page, texts):
    card = page.locator(".differences details")
    assert "1.50 s.d. lower" in card.inner_text() and "trait-1" not in card.inner_text()
    card.get_by_role("link", name="trait-0").click()
    texts.get_by_text("30 of 150 texts").wait_for()
    first = texts.locator("article").first
    assert first.locator(".name").all_text_contents() == [FAR, "reference"]
    assert first.locator(".sorted").first.inner_text() == "trait-0 -29"

    for _ in range(2):  # The second time, the address already is the link's.
        card.get_by_role("link", name="is a").click()
        texts.get_by_text("1 of 150 texts").wait_for()
        assert texts.locator("article .match").all_text_contents() == ["IS a"]
        assert 0 <= texts.bounding_box()["y"] < 100

    card.get_by_role("link", name="words").click()
    texts.get_by_text("30 of 150 texts").wait_for()
    assert first.locator(".name").all_text_contents() == ["reference", FAR]


@pytest.mark.slow
def test_accuracy_leads_to_the_wrong_replies_and_their_answers(page, texts):
    page.locator(".figures").get_by_role("link", name="80.0").click()
    replies = page.locator("#replies-1")
    replies.get_by_text("3 of 12 texts").wait_for()
    assert numbers(replies) == [2, 0, 1]
    assert replies.locator(".answer").first.inner_text() == "Right answer: <b>four</b>"


@pytest.mark.slow
def test_a_link_with_unknown_choices_shows_every_text(page, texts):
    page.goto(page.url + "#texts-1?row=gone&sort=gone&prompt=x&other=1&order=%zz")
    page.reload()
    texts.locator("article").first.wait_for()
    assert "150 of 150 texts" in texts.get_by_role("status").inner_text()
