"""MQM error spans in WMT's form, as a penalty for each text (Freitag et al. 2021)."""

from collections.abc import Mapping
from itertools import islice
from pathlib import Path

from pandas import DataFrame

from daemon_eval.corpus import format_of, lines_of, open_text
from daemon_eval.corpus.fields import simplified
from daemon_eval.errors import UserError, excerpt

WEIGHTS = {
    "major": 5.0,
    "minor": 1.0,
    "neutral": 0.0,
    "no-error": 0.0,
    "minor/fluency/punctuation": 0.1,
    "non-translation": 25.0,
}


def is_wmt_table(path: Path, encoding: str) -> bool:
    """In those, a quotation mark is plain text."""
    if format_of(path) != "tsv":
        return False
    with open_text(path, encoding) as file:
        return any(
            "severity" in map(simplified, line.split("\t"))
            for line in islice(lines_of(file, path), 20)
        )


def penalties(spans: DataFrame, weights: Mapping[str, float]) -> DataFrame:
    """A row for each rater of each text, whose `value` is the sum over its errors."""
    known = {_plain(name): weight for name, weight in {**WEIGHTS, **weights}.items()}

    def weight(severity: str, category: str, where: str) -> float:
        path = category.split("/")
        categories = ["/".join(path[:depth]) for depth in range(len(path), 0, -1)]
        for name in [*(f"{severity}/{each}" for each in categories), *categories, severity]:
            if _plain(name) in known:
                return known[_plain(name)]
        raise UserError(
            f"{where}: the severity {excerpt(severity)} has no weight. Give it one, as in "
            "--weight critical=25."
        )

    spans = spans.assign(
        value=list(map(weight, spans["severity"], spans["category"], spans["where"])),
        item=spans["doc"] + "/" + spans["item"],
        **{side: spans[side].str.replace("</?v>", "", regex=True) for side in ("prompt", "text")},
    )
    text = ["system", "item", "annotator"]
    spans["value"] = spans.groupby(text)["value"].transform("sum")
    # Raters' tools may leave a segment's source a little different from system to system.
    spans["prompt"] = spans.groupby("item")["prompt"].transform("first")
    spans["text"] = spans.groupby(["system", "item"])["text"].transform("first")
    return spans.drop_duplicates(text)


def _plain(name: str) -> str:
    return simplified(name).rstrip("!")
