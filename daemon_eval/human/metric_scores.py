"""Scoring judged texts with the metrics. The texts are read whole, as the annotators saw them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from pandas import DataFrame

from daemon_eval.api.metric import GroupMetric, Metric, TextMetric
from daemon_eval.api.text import Text
from daemon_eval.energy import Array
from daemon_eval.harness.loading import open_context, specs, with_given_rules
from daemon_eval.harness.metric_suite import MetricSuite
from daemon_eval.harness.settings import RUN_SETTINGS, Settings, complete, refuse
from daemon_eval.human.evidence import Evidence
from daemon_eval.util.errors import UserError
from daemon_eval.util.limits import NO_LIMIT


class MetricScores:
    """The metrics' values for the judged texts.

    Attributes:
        better: The end of each metric, `higher` or `lower`, that is taken to be the good one.
        of_texts: Each per-text metric's value for each text, or NaN where it has none.
    """

    def __init__(self, evidence: Evidence, given: Settings) -> None:
        refuse("correlate", given, RUN_SETTINGS)
        settings, self.texts, self.notes = complete(given), evidence.texts, []
        context = open_context(settings)
        names = specs(context.registry, "metric", settings["metrics"])
        unusable = [name for name in names if context.metric(name).needs_reference]
        if unusable and not any(text.reference for text in self.texts):
            names = [name for name in names if name not in unusable]
            self.notes.append(
                f"With no references, there is no {' or '.join(unusable)}. Add a column named "
                "reference, or name a system with --reference."
            )
            if not names:
                raise UserError(self.notes[0])
        if grouped := [name for name in names if isinstance(context.metric(name), GroupMetric)]:
            raise UserError(f"{grouped[0]} scores several samples at once, and people judged one.")
        self.metrics = MetricSuite(names, context)
        settings["max_new_tokens"] = given.get("max_new_tokens", NO_LIMIT)
        self.context = with_given_rules(context, settings)
        self.metrics.check(self.context)
        self.better = {name: _better_end(metric) for name, metric in self.metrics.shown.items()}
        self.of_texts = {name: self._score(name, self.texts) for name in self.metrics.per_text}
        self._of_references = self._score_references()
        self.notes += [
            f"{name}: {note}"
            for name, metric in self.metrics.shown.items()
            for note in metric.notes(self.context)
        ]

    def of_sets(
        self, texts: DataFrame, systems: Sequence[str]
    ) -> tuple[dict[str, Array], list[str]]:
        """Return each system's figure, or NaN, for each metric of whole sets, and notes on NaNs."""
        found, notes = {}, dict[tuple[str, str | None], list[str]]()
        for name, metric in self.metrics.shown.items():
            if isinstance(metric, TextMetric):
                continue
            found[name] = np.full(len(systems), np.nan)
            alone = self.metrics.only(name, self.context)
            usable = texts[texts["at"].isin(_scorable(metric, self.texts))]
            for system, rows in usable[usable["system"].isin(systems)].groupby("system"):
                scores, human = (
                    {part: values[part][rows["at"]].tolist() for part in alone.per_text}
                    for values in (self.of_texts, self._of_references)
                )
                draws, clusters = [[self.texts[at] for at in rows["at"]]], rows["cluster"].tolist()
                sets = alone.score_sets(str(system), draws, clusters, self.context)
                figure = alone.estimate(clusters, scores, sets, human)[name]
                if figure.value is None:
                    notes.setdefault((name, figure.note), []).append(system)
                else:
                    found[name][systems.index(system)] = figure.value
        return found, [
            f"No {name} figure for {', '.join(names)}: {why}."
            for (name, why), names in notes.items()
        ]

    def _score(self, name: str, texts: Sequence[Text]) -> Array:
        """Return the value of a per-text metric for each text, or NaN where it has none."""
        metric = self.metrics.per_text[name]
        assert isinstance(metric, TextMetric)
        values, places = np.full(len(texts), np.nan), _scorable(metric, texts)
        scores = self.context.stored_scores(name, [texts[at] for at in places], metric)
        values[places] = np.array(scores, dtype=float)
        return values

    def _score_references(self) -> dict[str, Array]:
        """Score each text's reference on the derived metrics' parts, once for all the systems."""
        human = {
            (text.prompt, text.reference): replace(text, continuation=text.reference or "")
            for text in self.texts
        }
        order = {pair: at for at, pair in enumerate(human)}
        places = [order[text.prompt, text.reference] for text in self.texts]
        parts = {part for names in self.metrics.parts.values() for part in names}
        return {part: self._score(part, list(human.values()))[places] for part in parts}


def _scorable(metric: Metric, texts: Sequence[Text]) -> list[int]:
    return [at for at, text in enumerate(texts) if text.reference or not metric.needs_reference]


def _better_end(metric: Metric) -> str:
    """Name a metric's good end, since nearness to the humans means nothing for a single text."""
    if isinstance(metric, TextMetric):
        return metric.better_end
    return "lower" if metric.direction == "lower" else "higher"
