"""A judge's answer is parsed only where it has one meaning."""

import pytest

from daemon_eval_plugins.metrics.verdicts import parse_penalty, parse_score


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (" 4", 4),
        ("**3.5**/5\nIt has 2 faults.", 3.5),
        ("On a scale of 1 to 5, I would rate it a 2 out of 5.", 2),
        ("Score: 5. It has 3 parts.", 5),
        ("1. The text is long", None),
        ("3 or 4", None),
        ("Score: 3-4", None),
        ("Rating: 4/10", None),
        ("Score: -3", None),
        ("0", None),
        ("Score: 2\nScore: 4", None),
        ("It names 3 ships.", None),
        ("Here is my rating:\n\n1. **Fluency**: it reads", None),
        ("Score: 4\n1. It reads well", 4),
        ("Score: 4, 2, 5", None),
        ("", None),
    ],
)
def test_a_score_is_read_only_where_it_is_plain(answer, expected):
    assert parse_score(answer, 5) == expected


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("Errors:\n1. **Major**: a wrong date\n\n- minor: a typo\nminor - a comma", 7),
        ("Major: none\nMinor: a typo", 1),
        (" No errors.", 0),
        ("Major errors: 0\nMinor errors: 0", 0),
        ("Major: None found.\nMinor: No minor errors", 0),
        ("Major errors: 2\nMinor errors: 3", None),
        ("major: what is wrong", None),
        ("Major errors:\n- a wrong date\nminor: a typo", None),
        ("The major theme is ships.", None),
        ("", None),
    ],
)
def test_errors_are_read_only_where_all_are(answer, expected):
    assert parse_penalty(answer) == expected
