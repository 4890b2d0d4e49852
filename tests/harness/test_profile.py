"""A profile gives each trait's gap in human standard deviations, and says which are clear."""

import json

import pytest
from pydantic import TypeAdapter

from daemon_eval import Profile
from daemon_eval.harness.profile import profiles
from daemon_eval.util.storage import to_json


def row(name, **traits):
    return [
        {
            "row": name,
            "example": at,
            "document": str(at),
            "text": name,
            "shown": {k: v for k, v in zip(traits, values, strict=True) if v is not None},
        }
        for at, values in enumerate(zip(*traits.values(), strict=True))
    ]


def test_gaps_are_in_human_deviations_with_the_largest_first():
    human = row("reference", noise=[0, 2] * 20, low=[4, 6] * 20, fixed=[0] * 40, same=[0] * 40)
    own = row("a", noise=[2.1, 0] * 20, low=[1, 3] * 20, fixed=[0, 1] * 20, same=[0] * 40)
    profile = profiles(human + own, ["same", "noise", "low", "fixed", "absent"])["a"]
    assert [(g.trait, g.significant) for g in profile.gaps] == [
        ("fixed", True),
        ("low", True),
        ("noise", False),
        ("same", False),
    ]
    fixed, low = profile.gaps[:2]
    assert (fixed.gap, fixed.mean, fixed.human_mean) == (None, 0.5, 0)
    assert (low.gap, low.mean, low.human_mean) == (pytest.approx(-3 / (40 / 39) ** 0.5), 2, 5)
    assert TypeAdapter(Profile).validate_python(json.loads(to_json(profile))) == profile


def test_one_extreme_text_is_no_clear_gap():
    texts = row("reference", x=[0, 1] * 20) + row("a", x=[5000, 1] + [0, 1] * 19)
    (gap,) = profiles(texts, ["x"])["a"].gaps
    assert gap.gap > 100 and not gap.significant


def test_missing_values_and_failed_texts_are_left_out():
    own = row("a", x=[None, 4, 100])
    own[2]["failed"] = True
    (gap,) = profiles(row("reference", x=[1, None, 3]) + own, ["x"])["a"].gaps
    assert (gap.mean, gap.human_mean, gap.significant) == (4, 2, False)


def test_there_is_no_profile_without_human_texts():
    assert profiles(row("a", x=[1, 2]), ["x"]) == {}
