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
from daemon_eval.harness.columns import Columns, Scores
from daemon_eval.harness.contestant import Contestant
from daemon_eval.harness.results import Comparison, Perplexity, Results, Row, Tuning
from daemon_eval.harness.significance import compare, documents_needed, standings
from daemon_eval.harness.statistics import Tally
from daemon_eval.harness.unranked import too_alike, too_short, too_sparse
from daemon_eval.metric import Text
from daemon_eval.reasoning import UNFINISHED
from daemon_eval.sources import versions
from daemon_eval.spec import Spec

_MOST_WARNINGS = 20
OPTIONAL_KEYS = ("uncut", "uncut_reference", "failed")  # of a stored text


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
        self.notes: list[str] = []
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
        given = [text for text in texts if not text.failed]
        empty = sum(not text.continuation.strip() for text in given)
        extras |= {"aims": aims, "fitted": columns.fitted(aims, context)}
        row = Row(
            name, len(texts), empty, self._tokens_in(given) / (len(given) or 1), metrics, **extras
        )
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
                    **{key: value for key in OPTIONAL_KEYS if (value := getattr(text, key))},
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
        work, tokens, seconds, unfinished = self.context.work, 0, 0.0, 0
        decoder = contestant.ready(self.context)
        seeds = seeds if decoder.is_random else seeds[:1]
        for seed in seeds:
            context = replace(self.context, request=replace(self.context.request, seed=seed))
            before = work.seconds
            generated = contestant.generate(prompts, context)
            seconds += work.seconds - before
            tokens += sum(each.generated_tokens or 0 for each in generated)
            draws[seed] = list(map(Text.drawn, prompts, generated, references))
            unfinished += sum(UNFINISHED in each.details for each in generated)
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
        if unfinished:
            self.notes.append(
                f"{self.rows[-1].name}: {unfinished} texts never finish their reasoning, and count "
                "as empty. Raise --max-new-tokens."
            )

    def unranked(self) -> dict[tuple[str, str], str]:
        """Return each row and column in which the row may not win, with a note that says why."""
        notes = {}
        rows = {**self.scores, **({"reference": self.human} if self.human else {})}
        for column in self.columns.shown:
            for part in self.columns.parts.get(column, [column]):
                if metric := self.columns.per_text.get(part):
                    # The reference row's values say nothing where each is of a text and itself.
                    compared = self.scores if metric.needs_reference else rows
                    sparse = too_sparse({row: own[part] for row, own in compared.items()})
                    for row in (row for row in sparse if row in self.scores):
                        notes[row, column] = f"{row} is not ranked on {part}: {sparse[row]}."
        for row, note in (too_alike(self.texts) | too_short(self.texts)).items():
            notes |= {(row, column): note for column in self.columns.shown}
        return notes

    def _comparisons(self, left_out: Collection[tuple[str, str]]) -> list[Comparison]:
        """Stored, since a large sweep has many pairs."""
        scores, shown = self.scores, list(self.columns.shown)
        signatures = {n: self.context.signature(m) for n, m in self.columns.metrics.items()}
        found = self.context.work.map(
            "comparisons",
            "comparing",
            [signatures, shown, scores, self.human, self.documents, sorted(left_out)],
            [None],
            lambda: 1,
            lambda _: [compare(self.columns, scores, self.human, self.documents, left_out)],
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
            "chat": request.chat
            and digest(request.system, *sorted(request.template_options.items()))[:8],
            "metrics": digest(columns)[:8],
        }
        shown = self.columns.shown.items()
        notes = [*notes, *(f"{name}: {note}" for name, m in shown for note in m.notes(context))]
        share = (fit_size or len(self.examples)) / len(self.examples)
        unranked, warned = self.unranked(), context.work.warnings
        comparisons = self._comparisons(unranked)
        notes = [*dict.fromkeys(unranked.values()), *self.notes, *notes]
        notes += [f"Warning: {message}" for message in warned[:_MOST_WARNINGS]]
        if len(warned) > _MOST_WARNINGS:
            notes.append(f"There were {len(warned) - _MOST_WARNINGS} more warnings.")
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
        floors = {
            name: floor
            for name in (self.columns.parts if self.human else ())
            if (floor := self.columns.human_floor(name, self.human or {}, self.documents, share))
        }
        main = min(floors, key=lambda name: Spec.parse(name).name != "delta-ref", default="")
        return Results(
            "|".join(f"{key}={value}" for key, value in signature.items() if value is not False),
            floors.get(main),
            rows,
            columns,
            {**settings, "documents": len(set(self.documents))},
            versions(),
            digest([signature[key] for key in ("examples", "tokenizer", "max-new-tokens")]),
            notes,
            comparisons,
            self.texts,
            floors=floors,
        )


def _capped_exp(value: float) -> float:
    """A runaway μ can push a perplexity past what a float can hold."""
    return math.exp(min(value, 300))
