"""The page holds its texts compressed, which makes it quicker to open and small enough to send."""

import base64
import json
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from daemon_eval.reporting.page.labels import ColumnLabel, RowLabel

_MOST_PROMPTS = 2000  # More would make the page slow to open.


@dataclass(frozen=True)
class Listing:
    """Parallel lists of the texts as JSON, zlib and base64, and how many prompts they leave out."""

    packed: str
    left_out: int


def listing(
    records: Sequence[Mapping[str, Any]],
    rows: Sequence[RowLabel],
    columns: Sequence[ColumnLabel],
    answers: bool = False,
) -> Listing | None:
    """List the texts by prompt and then by row, or return None if there are none.

    Args:
        records: The records of `Results.texts` or of `Results.answers`.
        rows: The table's rows. A text refers to its own by position.
        columns: The table's columns. Each gets a list of scores, or None if it has no scores.
        answers: Whether the texts reply to questions, whose answers are then listed too.
    """
    position = {row.name: at for at, row in enumerate(rows)}
    kept = [record for record in records if record["example"] < _MOST_PROMPTS]
    if not kept:
        return None
    kept.sort(key=lambda record: (record["example"], record["prompt"], position[record["row"]]))
    # Merged runs may have asked different questions under one number.
    prompts = {(record["example"], record["prompt"]): record for record in kept}
    prompt_at = {key: at for at, key in enumerate(prompts)}
    lists = {
        "prompts": [
            {"number": number, "text": text, "answer": record["reference"] if answers else None}
            for (number, text), record in prompts.items()
        ],
        "prompt": [prompt_at[record["example"], record["prompt"]] for record in kept],
        "row": [position[record["row"]] for record in kept],
        "seed": [record["seed"] for record in kept],
        "text": [None if record.get("failed") else record["text"] for record in kept],
        "scores": _scores(kept, columns),
    }
    compressed = zlib.compress(json.dumps(lists, separators=(",", ":")).encode(), level=3)
    prompt_count = 1 + max(record["example"] for record in records)
    return Listing(base64.b64encode(compressed).decode(), max(0, prompt_count - _MOST_PROMPTS))


def _scores(
    records: Sequence[Mapping[str, Any]], columns: Sequence[ColumnLabel]
) -> list[list[float | None] | None]:
    """List each column's scores to five digits, since all seventeen would double the page."""
    scores: list[list[float | None] | None] = []
    for column in columns:
        values = [record["shown"].get(column.key) for record in records]
        rounded = {value: float(f"{value:.5g}") for value in set(values) - {None}}
        scores.append(list(map(rounded.get, values)) if rounded else None)
    return scores
