"""Earlier releases stored fewer keys in `results.json`, so those are filled in on loading."""

from collections.abc import Collection
from typing import Any

from daemon_eval.util.spec import Spec

# Up to 0.3.1 the reports knew these metrics by name. Now each metric declares its own.
_HEADINGS = {"delta-ref": "Δref", "mauve": "MAUVE"}
_AXES = {"diversity": "x", "coherence": "y"}


def upgrade(summary: dict[str, Any], per_text: Collection[str]) -> None:
    """Add the missing keys in place. `per_text` names the metrics that scored single texts."""
    distances = []
    for name, column in summary["columns"].items():
        if "heading" in column:
            return
        column["heading"] = _HEADINGS.get(name, name)
        metric = name.partition(":")[0]
        if metric in _AXES:
            column["axis"] = _AXES[metric]
        if metric == "delta-ref":
            options: Any = Spec.parse(column["signature"].rpartition("@")[0]).options
            column["parts"] = ", ".join(map(str, options.get("metrics", ())))
        has_human_figure = name in per_text or name in summary["rows"][0]["metrics"]
        if column["direction"] == "lower" and not has_human_figure:
            distances.append(name)
    # Only the first distance had a floor.
    floor = summary["human_floor"]
    summary.setdefault("floors", dict.fromkeys(distances[:1], floor) if floor else {})
