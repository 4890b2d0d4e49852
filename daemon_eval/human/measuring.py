"""The metrics' values for judged texts. The texts are read whole, as the annotators saw them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from pandas import DataFrame

from daemon_eval.api.metric import Metric, TextMetric
from daemon_eval.api.text import Text
from daemon_eval.energy import Array
from daemon_eval.harness.loading import open_context, specs, with_given_rules
from daemon_eval.harness.metric_suite import MetricSuite
from daemon_eval.harness.settings import OF_THE_CORPUS, Settings, complete, refuse
from daemon_eval.human.evidence import Evidence
from daemon_eval.util.errors import UserError
from daemon_eval.util.limits import NO_LIMIT

_UNUSED = ("decoders", "constraints", "seed", "seeds", "tune", *OF_THE_CORPUS)


class Measures:
    def __init__(self, evidence: Evidence, given: Settings) -> None:
        refuse("correlate", given, _UNUSED)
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
        self.columns = MetricSuite(names, context)
        settings["max_new_tokens"] = given.get("max_new_tokens", NO_LIMIT)
        self.context = with_given_rules(context, settings)
        self.columns.check(self.context)
        self.better = {name: _better(metric) for name, metric in self.columns.shown.items()}
        self.of_texts = {name: self._score(name, self.texts) for name in self.columns.per_text}
        self._of_references = self._score_references()
        self.notes += [
            f"{name}: {note}"
            for name, metric in self.columns.shown.items()
            for note in metric.notes(self.context)
        ]

    def of_sets(
        self, texts: DataFrame, systems: Sequence[str]
    ) -> tuple[dict[str, Array], list[str]]:
        """For each metric that has no value per text: each system's figure or NaN. And notes."""
        found, notes = {}, dict[tuple[str, str | None], list[str]]()
        for name, metric in self.columns.shown.items():
            if isinstance(metric, TextMetric):
                continue
            found[name], alone = (
                np.full(len(systems), np.nan),
                self.columns.only(name, self.context),
            )
            usable = texts[texts["at"].isin(_readable(metric, self.texts))]
            for system, own in usable[usable["system"].isin(systems)].groupby("system"):
                scores, human = (
                    {part: values[part][own["at"]].tolist() for part in alone.per_text}
                    for values in (self.of_texts, self._of_references)
                )
                draws, clusters = [[self.texts[at] for at in own["at"]]], own["cluster"].tolist()
                figure = alone.estimate(system, draws, clusters, scores, human, self.context)[name]
                if figure.value is None:
                    notes.setdefault((name, figure.note), []).append(system)
                else:
                    found[name][systems.index(system)] = figure.value
        return found, [
            f"No {name} figure for {', '.join(own)}: {why}." for (name, why), own in notes.items()
        ]

    def _score(self, name: str, texts: Sequence[Text]) -> Array:
        """NaN where there is no value."""
        metric = self.columns.per_text[name]
        values, places = np.full(len(texts), np.nan), _readable(metric, texts)
        scores = self.context.stored_scores(name, [texts[at] for at in places], metric)
        values[places] = np.array(scores, dtype=float)
        return values

    def _score_references(self) -> dict[str, Array]:
        """The parts of derived metrics, for each text's reference. Systems share those."""
        human = {
            (text.prompt, text.reference): replace(text, continuation=text.reference or "")
            for text in self.texts
        }
        order = {pair: at for at, pair in enumerate(human)}
        places = [order[text.prompt, text.reference] for text in self.texts]
        parts = {part for own in self.columns.parts.values() for part in own}
        return {part: self._score(part, list(human.values()))[places] for part in parts}


def _readable(metric: Metric, texts: Sequence[Text]) -> list[int]:
    return [at for at, text in enumerate(texts) if text.reference or not metric.needs_reference]


def _better(metric: Metric) -> str:
    """Only a set can be near the humans, so one text is judged by its metric's good end."""
    if isinstance(metric, TextMetric):
        return metric.better_end
    return "lower" if metric.direction == "lower" else "higher"
