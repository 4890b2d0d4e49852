"""Profiles are worked out from a table's texts."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from daemon_eval.harness.word_usage import word_usage
from daemon_eval.results.profile import Profile, TraitGap
from daemon_eval.stats.paired import paired_z, two_sided_p
from daemon_eval.stats.significance import ALPHA, holm

Record = Mapping[str, Any]  # This is one entry of `Results.texts`.


def profiles(texts: Sequence[Record], traits: Sequence[str]) -> dict[str, Profile]:
    """Return the profile of each row but the human one. Without human texts there are none.

    Args:
        texts: The records of `Results.texts`.
        traits: The SPECs of the columns that are traits.
    """
    human = {text["example"]: text for text in texts if text["row"] == "reference"}
    rows = defaultdict[str, list[Record]](list)
    for text in texts:
        if text["row"] != "reference" and text["example"] in human and not text.get("failed"):
            rows[text["row"]].append(text)
    return {
        row: replace(word_usage(own, human), gaps=_gaps(own, human, traits))
        for row, own in rows.items()
    }


def _gaps(
    own: Sequence[Record], human: Mapping[int, Record], traits: Sequence[str]
) -> list[TraitGap]:
    prompts, documents = (np.array([text[key] for text in own]) for key in ("example", "document"))
    gaps, sizes, p_values = [], [], []
    for trait in traits:
        values, paired, everyone = (
            np.array([text["shown"].get(trait) for text in side], dtype=float)
            for side in (own, [human[text["example"]] for text in own], human.values())
        )
        ours, theirs = values[~np.isnan(values)], everyone[~np.isnan(everyone)]
        if not (ours.size and theirs.size):
            continue
        difference = float(ours.mean() - theirs.mean())
        gap = difference / float(theirs.std(ddof=1)) if np.ptp(theirs) else None
        gaps.append(TraitGap(trait, float(ours.mean()), float(theirs.mean()), gap, False))
        # If people never vary, any difference is more than any number of their deviations.
        sizes.append(abs(gap) if gap is not None else math.inf if difference else 0)
        z = np.zeros(1)
        if (both := ~np.isnan(values + paired)).any():
            z = paired_z(values[both, None], paired[both, None], prompts[both], documents[both])
        # The test weighs documents equally, so it can point the other way than the means do.
        p_values.append(float(two_sided_p(z)[0]) if z[0] * difference > 0 else 1.0)
    passed = [p <= ALPHA for p in holm(p_values)] if gaps else []
    order = sorted(range(len(gaps)), key=lambda at: -sizes[at])
    return [replace(gaps[at], significant=passed[at]) for at in order]
