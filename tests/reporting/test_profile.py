"""The profile's table shows clear gaps in plain words, and fits 100 columns."""

from daemon_eval import Profile, Results, Row
from daemon_eval.reporting.profile import profile_block
from daemon_eval.reporting.terminal import draw
from daemon_eval.results.profile import Term, TraitGap


def block(**profiles):
    rows = [Row(name, 1, 0, 1.0, {}, profile=profile) for name, profile in profiles.items()]
    columns = {name: {"description": f"About {name}."} for name in ("lists", "noise", "commas")}
    return profile_block(Results("", None, rows, columns, {}, {}, ""))


def test_only_clear_gaps_are_shown_with_their_direction_and_both_figures():
    gaps = [
        TraitGap("lists", 1.5, 0, None, True),
        TraitGap("noise", 9, 1, 4, False),
        TraitGap("commas", 3.25, 12.5, -0.5, True),
    ]
    found = block(reference=None, a=Profile(gaps), b=Profile(gaps[1:2]))
    assert found.rows == [
        ["a", "lists", "higher (human s.d. is 0)", "1.50", "0.00"],
        ["", "commas", "0.50 s.d. lower", "3.2", "12.5"],
        ["b", "no clear gap", "", "", ""],
    ]
    assert "commas: About commas." in found.notes and "noise: About noise." not in found.notes
    assert found.notes[-1] == "No word or phrase is clearly overused or underused."


def test_terms_are_cut_to_fit_100_columns():
    terms = [Term(f"总而言之 {n}", 40.2, 0.31, 5) for n in range(10)]
    text = draw([block(a=Profile(overused_phrases=terms))], colour=False)
    (line,) = [line for line in text.splitlines() if "overused phrases" in line]
    assert '"总而言之 0" 40% vs 0.3%' in line and line.count("总") == 3


def test_there_is_no_table_without_a_profile():
    assert block(reference=None, a=None) is None
