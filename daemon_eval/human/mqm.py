"""Turning MQM error spans in WMT's form into a penalty for each text (Freitag et al. 2021)."""

from collections.abc import Mapping
from itertools import chain, islice
from pathlib import Path

from pandas import DataFrame

from daemon_eval.corpus import format_of, lines_of, open_text
from daemon_eval.corpus.fields import simplified
from daemon_eval.human.items import ITEM, differs_within
from daemon_eval.util.errors import UserError, excerpt, unknown

WEIGHTS = {
    "major": 5.0,
    "minor": 1.0,
    "neutral": 0.0,
    "no-error": 0.0,
    "minor/fluency/punctuation": 0.1,
    "non-translation": 25.0,
}


def is_wmt_table(path: Path, encoding: str) -> bool:
    """Say whether a file is one of WMT's tables, in which a quotation mark is plain text."""
    if format_of(path) != "tsv":
        return False
    with open_text(path, encoding) as file:
        return any(
            "severity" in map(simplified, line.split("\t"))
            for line in islice(lines_of(file, path), 20)
        )


def sum_penalties(spans: DataFrame, weights: Mapping[str, float]) -> DataFrame:
    """Return a row for each rater of each text, whose `value` is the sum of its errors' weights."""
    rated = ["system", *ITEM, "annotator"]
    for where in spans["where"][differs_within(spans, rated, "by")] if "by" in spans else ():
        raise UserError(
            f"{where}: --by would split this text's errors, and a penalty is of a whole text. "
            "Name a column such as doc, or set categories apart with --weight."
        )
    spans = spans.assign(
        value=_span_weights(spans, weights),
        **{side: spans[side].str.replace("</?v>", "", regex=True) for side in ("prompt", "text")},
    )
    spans["value"] = spans.groupby(rated)["value"].transform("sum")
    # Raters' tools may leave a segment's source a little different from system to system.
    spans["prompt"] = spans.groupby([*ITEM])["prompt"].transform("first")
    spans["text"] = spans.groupby(["system", *ITEM])["text"].transform("first")
    return spans.drop_duplicates(rated)


def _span_weights(spans: DataFrame, weights: Mapping[str, float]) -> list[float]:
    known = {_lookup_key(name): weight for name, weight in {**WEIGHTS, **weights}.items()}
    errors = list(zip(spans["severity"], spans["category"], strict=True))
    names = {error: _weight_names(*error) for error in errors}
    usable = {*map(_lookup_key, WEIGHTS), *chain(*names.values())}
    for name, weight in weights.items():
        if weight < 0:
            raise UserError(f"The weight of {name} is {weight:g}. Give a penalty of 0 or more.")
        if _lookup_key(name) not in usable:
            raise unknown("severity or category", name, set(chain(*names)) - {""})
    found = {}
    for error, candidates in names.items():
        if not (matches := [known[name] for name in candidates if name in known]):
            raise UserError(
                f"{spans['where'][errors.index(error)]}: the severity {excerpt(error[0])} has no "
                "weight. Give it one, as in --weight critical=25."
            )
        found[error] = matches[0]
    return [found[error] for error in errors]


def _weight_names(severity: str, category: str) -> list[str]:
    """List the names that an error's weight may go by, with the most specific first."""
    path = category.split("/")
    categories = ["/".join(path[:depth]) for depth in range(len(path), 0, -1)]
    return [
        *map(_lookup_key, [*(f"{severity}/{each}" for each in categories), *categories, severity])
    ]


def _lookup_key(name: str) -> str:
    return simplified(name).rstrip("!")
