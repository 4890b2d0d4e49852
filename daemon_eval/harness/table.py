"""Gathering rows into results."""

import math
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any

from daemon_eval.context import Context
from daemon_eval.decoder import HumanLikelihood
from daemon_eval.digest import digest
from daemon_eval.example import Example
from daemon_eval.harness.columns import Columns, Scores
from daemon_eval.harness.results import Perplexity, Results, Row
from daemon_eval.harness.statistics import Tally
from daemon_eval.metric import Text
from daemon_eval.work import to_json

_PACKAGES = ("daemon-eval", "torch", "transformers", "sentence-transformers", "mauve-text", "numpy")


class Table:
    """It starts with the reference row, unless the examples have no references."""

    def __init__(
        self,
        columns: Columns,
        examples: Sequence[Example],
        context: Context,
        references: bool = True,
    ) -> None:
        self.columns, self.examples, self.context = columns, examples, context
        self.documents = [example.document for example in examples]
        self.rows: list[Row] = []
        self.texts: list[dict[str, Any]] = []
        self.human: Scores | None = None
        if references:
            self.human = self.add("reference", [example.as_text() for example in examples])

    def add(self, name: str, texts: Sequence[Text], **extras: Any) -> Scores:
        scores = self.columns.score(name, texts, self.context)
        metrics = self.columns.estimate(
            name, texts, self.documents, scores, self.human, self.context
        )
        encoded = self.context.tokenizer.encode([text.continuation for text in texts])
        exact = not self.context.pinned_tokenizer
        lengths = [
            len(text.token_ids if exact and text.token_ids is not None else ids)
            for text, ids in zip(texts, encoded, strict=True)
        ]
        empty = sum(not text.continuation.strip() for text in texts)
        self.rows.append(Row(name, len(texts), empty, sum(lengths) / len(texts), metrics, **extras))
        self.texts += [
            {
                "row": name,
                "example": index,
                "document": self.documents[index],
                "prompt": text.prompt,
                "reference": text.reference,
                "text": text.continuation,
                "columns": text.columns,
                "token_ids": text.token_ids,
                "scores": {metric: values[index] for metric, values in scores.items()},
            }
            for index, text in enumerate(texts)
        ]
        return scores

    def perplexity(self, likelihoods: Sequence[HumanLikelihood]) -> Perplexity:
        tokens = [each.tokens for each in likelihoods]
        figures = (
            Tally.of([-getattr(each, kind) for each in likelihoods], self.documents, tokens)
            for kind in ("base", "estimate", "bound")
        )
        base, ebm, bound = (figure.estimate(_capped_exp) for figure in figures)
        gains = Tally.of([each.bound - each.base for each in likelihoods], self.documents)
        return Perplexity(base, ebm, bound, gains.estimate(float))

    def results(
        self, settings: Mapping[str, Any], notes: Sequence[str], fit_size: int | None = None
    ) -> Results:
        context, request = self.context, self.context.request
        columns = {
            name: {
                "signature": self.columns.signature(name, context),
                "direction": metric.direction,
            }
            for name, metric in self.columns.shown.items()
        }
        signature = {
            "daemon-eval": version("daemon-eval"),
            **settings.get("generator", {}),
            "tokenizer": context.tokenizer_model.name,
            "examples": digest(to_json(self.examples))[:8],
            "max-new-tokens": request.max_new_tokens,
            "eos": "ends" if request.stop_at_eos else "suppressed",
            "chat": request.chat and digest(request.system)[:8],
            "metrics": digest(columns)[:8],
        }
        share = (fit_size or len(self.examples)) / len(self.examples)
        return Results(
            "|".join(f"{key}={value}" for key, value in signature.items() if value is not False),
            self.columns.human_floor(self.human, self.documents, share) if self.human else None,
            self.rows,
            columns,
            {**settings, "documents": len(set(self.documents))},
            {package: version(package) for package in _PACKAGES},
            notes,
            self.texts,
        )


def _capped_exp(value: float) -> float:
    """A runaway μ can push a perplexity past what a float can hold."""
    return math.exp(min(value, 300))
