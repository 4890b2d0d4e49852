"""A record holds one text with its scores, as `Results.texts` stores it."""

from collections.abc import Mapping, Sequence
from typing import Any

from daemon_eval.api.conversation import Conversation
from daemon_eval.harness.metric_suite import MetricSuite, Scores
from daemon_eval.harness.system import BySeed
from daemon_eval.results.results import OPTIONAL_TEXT_KEYS

Record = Mapping[str, Any]


def records_of(
    row: str, by_seed: BySeed, documents: Sequence[str], scores: Scores, metrics: MetricSuite
) -> list[Record]:
    """Return a record of each of one row's texts."""
    records: list[Record] = []
    for seed, texts in by_seed.items():
        for example, text in enumerate(texts):
            raw = {metric: values[len(records)] for metric, values in scores.items()}
            present = ((metric, value) for metric, value in raw.items() if value is not None)
            records.append(
                {
                    "row": row,
                    "seed": seed,
                    "example": example,
                    "document": documents[example],
                    "prompt": text.prompt,
                    "reference": text.reference,
                    "text": text.continuation,
                    "columns": text.columns,
                    "token_ids": text.token_ids,
                    "scores": raw,
                    "shown": {name: metrics.per_text[name].display(x) for name, x in present},
                    **{key: x for key in OPTIONAL_TEXT_KEYS if (x := getattr(text, key))},
                    **_messages(text.prompt),
                }
            )
    return records


def _messages(prompt: str) -> Record:
    return {"messages": prompt.messages} if isinstance(prompt, Conversation) else {}
