"""Filling in what earlier releases did not store in `results.json`. Its format is still 1."""

from collections.abc import Collection
from typing import Any

# Up to 0.3.1 the reports knew these metrics by name. Now each metric declares its own.
_HEADINGS = {"delta-ref": "Δref", "mauve": "MAUVE"}
_AXES = {"diversity": "x", "coherence": "y"}


def upgrade(summary: dict[str, Any], per_text: Collection[str]) -> None:
    """Add the missing keys in place. `per_text` names the metrics that scored single texts."""
    if "floors" in summary:
        return
    distances = []
    for name, column in summary["columns"].items():
        column["heading"] = _HEADINGS.get(name, name)
        if axis := _AXES.get(name.partition(":")[0]):
            column["axis"] = axis
        is_of_humans = name in per_text or name in summary["rows"][0]["metrics"]
        if column["direction"] == "lower" and not is_of_humans:
            distances.append(name)
    # Only the first distance had a floor.
    floor = summary["human_floor"]
    summary["floors"] = dict.fromkeys(distances[:1], floor) if floor else {}
