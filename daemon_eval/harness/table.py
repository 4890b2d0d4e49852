"""Gathering rows into results."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import chain, count, product
from typing import Any

from daemon_eval.context import Context
from daemon_eval.decoder import HumanLikelihood
from daemon_eval.digest import digest
from daemon_eval.errors import UserError
from daemon_eval.example import Example
from daemon_eval.harness.brevity import too_short
from daemon_eval.harness.columns import Columns, Scores
from daemon_eval.harness.contestant import Contestant
from daemon_eval.harness.results import Comparison, Perplexity, Results, Row, Tuning
from daemon_eval.harness.significance import compare, documents_needed, standings
from daemon_eval.harness.statistics import Tally
from daemon_eval.metric import Text
from daemon_eval.sources import versions


class Table:
    """It starts with the reference row, unless the examples have no references."""

    def __init__(
        self,
        columns: Columns,
        examples: Sequence[Example],
        context: Context,
        references: bool = True,
        human: Sequence[Text] = (),
    ) -> None:
        self.columns, self.examples, self.context = columns, examples, context
        self.documents = [example.document for example in examples]
        self.rows: list[Row] = []
        self.texts: list[dict[str, Any]] = []
        self.human: Scores | None = None
        self.scores: dict[str, Scores] = {}
        if references:
            self.add("reference", {None: human or [example.as_text() for example in examples]})
            self.human = self.scores.pop("reference")

    def unused(self, name: str) -> str:
        taken, numbered = {row.name for row in self.rows}, (f"{name} ({n})" for n in count(2))
        return next(each for each in chain([name], numbered) if each not in taken)

    def add(
        self,
        name: str,
        draws: Mapping[int | None, Sequence[Text]],
        aims: Sequence[str] = (),
        **extras: Any,
    ) -> None:
        """`draws` holds a text for each example, by seed."""
        if self.unused(name) != name:
            raise UserError(f"The table has a row named {name!r} already. Choose another name.")
        columns, context, sets = self.columns, self.context, list(draws.values())
        scores = columns.score(name, sets, context)
        metrics = columns.estimate(name, sets, self.documents, scores, self.human, context)
        texts = [text for own in sets for text in own]
        empty = sum(not text.continuation.strip() for text in texts)
        extras |= {"aims": aims, "fitted": columns.fitted(aims, context)}
        row = Row(name, len(texts), empty, self._tokens_in(texts) / len(texts), metrics, **extras)
        records = []
        for index, (seed, example) in enumerate(product(draws, range(len(self.examples)))):
            text, own = texts[index], {metric: values[index] for metric, values in scores.items()}
            records.append(
                {
                    "row": name,
                    "seed": seed,
                    "example": example,
                    "document": self.documents[example],
                    "prompt": text.prompt,
                    "reference": text.reference,
                    "text": text.continuation,
                    "columns": text.columns,
                    "token_ids": text.token_ids,
                    "scores": own,
                    "shown": {
                        n: columns.per_text[n].display(x) for n, x in own.items() if x is not None
                    },
                }
            )
        # Last, so that a row that fails leaves nothing behind.
        self.rows.append(row)
        self.texts += records
        self.scores[name] = scores

    def _tokens_in(self, texts: Sequence[Text]) -> int:
        total, unknown = 0, []
        for text in texts:
            if self.context.pinned_tokenizer or text.token_ids is None:
                unknown.append(text.continuation)
            else:
                total += len(text.token_ids)
        return total + sum(self.context.tokenizer.count(unknown))

    def add_decoder(
        self,
        contestant: Contestant,
        seeds: Sequence[int],
        perplexity: bool = True,
        tuning: Tuning | None = None,
    ) -> None:
        prompts = [example.as_prompt() for example in self.examples]
        references = [example.reference for example in self.examples]
        draws: dict[int | None, list[Text]] = {}
        likelihoods: list[HumanLikelihood] = []
        log_ratios: list[float | None] = []
        work, tokens, seconds = self.context.work, 0, 0.0
        decoder = contestant.ready(self.context)
        seeds = seeds if decoder.is_random else seeds[:1]
        for seed in seeds:
            context = replace(self.context, request=replace(self.context.request, seed=seed))
            before = work.seconds
            generated = contestant.generate(prompts, context)
            seconds += work.seconds - before
            tokens += sum(each.generated_tokens or 0 for each in generated)
            draws[seed] = list(map(Text.drawn, prompts, generated, references))
            log_ratios += [each.log_ratio for each in generated]
            if perplexity:
                likelihoods += contestant.likelihoods(self.examples, generated, context) or []
        aims = [
            *decoder.aims(self.context),
            *(contestant.saved.constraints if contestant.saved else []),
        ]
        is_finite = len(likelihoods) == len(seeds) * len(prompts)
        self.add(
            self.unused(contestant.name),
            draws,
            list(dict.fromkeys([*aims, *([tuning.metric] if tuning else [])])),
            model=self.context.model.name,
            generated_tokens=tokens,
            seconds=seconds,
            perplexity=self._perplexity(likelihoods) if is_finite else None,
            fit=contestant.saved,
            tuning=tuning,
            kl=None if None in log_ratios else Tally.of(log_ratios, self.documents).estimate(float),
        )

    def _comparisons(self, left_out: Collection[str]) -> list[Comparison]:
        """Stored, since a large sweep has many pairs."""
        scores = {row: own for row, own in self.scores.items() if row not in left_out}
        signatures = {n: self.context.signature(m) for n, m in self.columns.metrics.items()}
        found = self.context.work.map(
            "comparisons",
            "comparing",
            [signatures, list(self.columns.shown), scores, self.human, self.documents],
            [None],
            lambda: 1,
            lambda _: [compare(self.columns, scores, self.human, self.documents)],
        )
        return [Comparison(**each) for each in found[0]]

    def _perplexity(self, likelihoods: Sequence[HumanLikelihood]) -> Perplexity:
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
            "daemon-eval": versions()["daemon-eval"],
            **settings.get("generator", {}),
            "tokenizer": context.tokenizer_model.name,
            "examples": digest([(e.prompt, e.reference) for e in self.examples])[:8],
            "max-new-tokens": context.limit,
            "eos": "ends" if request.stop_at_eos else "suppressed",
            "chat": request.chat and digest(request.system)[:8],
            "metrics": digest(columns)[:8],
        }
        shown = self.columns.shown.items()
        notes = [*notes, *(f"{name}: {note}" for name, m in shown for note in m.notes(context))]
        share = (fit_size or len(self.examples)) / len(self.examples)
        unranked = too_short(self.texts)
        comparisons, notes = self._comparisons(unranked), [*unranked.values(), *notes]
        if comparisons and (needed := documents_needed(len(comparisons))) > len(
            set(self.documents)
        ):
            notes = [
                *notes,
                f"No row is marked best: it takes {needed} documents to tell them apart.",
            ]
            comparisons = []
        places = {
            name: standings(own)
            for name in self.columns.shown
            if self.columns.is_ranked(name, self.human)
            and (own := [each for each in comparisons if each.metric == name])
        }
        rows = [
            replace(
                row, standings={n: own[row.name] for n, own in places.items() if row.name in own}
            )
            for row in self.rows
        ]
        return Results(
            "|".join(f"{key}={value}" for key, value in signature.items() if value is not False),
            self.columns.human_floor(self.human, self.documents, share) if self.human else None,
            rows,
            columns,
            {**settings, "documents": len(set(self.documents))},
            versions(),
            digest([signature[key] for key in ("examples", "tokenizer", "max-new-tokens")]),
            notes,
            comparisons,
            self.texts,
        )


def _capped_exp(value: float) -> float:
    """A runaway μ can push a perplexity past what a float can hold."""
    return math.exp(min(value, 300))
