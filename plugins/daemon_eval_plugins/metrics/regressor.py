"""A ridge regression predicts judgments from features, and is cross-validated by cluster."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

import numpy as np
from numpy.typing import NDArray

from daemon_eval import Estimate, Text, UserError
from daemon_eval.human import Evidence

_FOLDS = 10
_PENALTIES = np.logspace(-2, 3, 11)
_BOOTSTRAP_DRAWS = 500


@dataclass(frozen=True)
class Regressor:
    """A trained regression, as plain data that can be stored.

    Attributes:
        weights: A weight for each feature, and then the intercept.
        held_out: For each training text, its score from a fit that left it out.
        summary: Sentences that tell the user how well the regression predicts.
        beats_chance: Whether its correlation with held-out judgments is clearly above zero.
    """

    weights: Sequence[float]
    held_out: Mapping[str, float]
    summary: str
    beats_chance: bool

    @classmethod
    def train(cls, evidence: Evidence, features: NDArray[Any]) -> Regressor:
        """Fit the judgments. For a pair, the difference of the two scores is what is fitted."""
        from sklearn.linear_model import RidgeCV
        from sklearn.model_selection import GroupKFold

        groups = evidence.groups()
        x, units = evidence.points(features)
        usable = ~np.isnan(x).any(axis=1)
        x, y = x[usable], units["value"].to_numpy()[usable]
        unit_groups = groups[units["at_a" if "at_a" in units else "at"]][usable]
        if (count := len(set(unit_groups))) < _FOLDS:
            raise UserError(
                f"preference needs judgments of at least {_FOLDS} unrelated items to learn from "
                f"and test on, and these have {count}. Collect more."
            )

        def fit(rows: Any) -> NDArray[Any]:
            ridge = RidgeCV(_PENALTIES, fit_intercept=evidence.judgments.kind != "pairwise")
            ridge.fit(x[rows], y[rows])
            return np.append(ridge.coef_, ridge.intercept_)

        scores = np.full(len(features), np.nan)
        for kept, left_out in GroupKFold(_FOLDS).split(x, groups=unit_groups):
            texts = np.isin(groups, unit_groups[left_out])
            scores[texts] = _apply(fit(kept), features[texts])
        accuracy, pearson = (
            evidence.accuracy(scores),
            evidence.correlations(scores, _BOOTSTRAP_DRAWS)[0],
        )
        used = evidence.judgments.table["unit"].isin(units["unit"][usable]).sum()
        summary = (
            f"trained on {used:,} judgments. By {_FOLDS}-fold "
            f"cross-validation, its accuracy is {_format(accuracy, '.1f')}, where chance is 50, "
            f"and Pearson's r is {_format(pearson, '.2f')}."
        )
        # A figure that is the same in every draw has no interval, and stands for itself.
        beats_chance = ((pearson.value or 0) if pearson.low is None else pearson.low) > 0
        summary = " ".join([summary, *evidence.judgments.notes])
        known = zip(evidence.texts, scores.tolist(), strict=True)
        held_out = {_text_key(text): score for text, score in known if not np.isnan(score)}
        return cls(fit(slice(None)).tolist(), held_out, summary, beats_chance)

    def predict(
        self, texts: Sequence[Text], features: Callable[[Sequence[Text]], NDArray[Any]]
    ) -> list[float | None]:
        """Score the texts. A training text gets its held-out score, so its judgments can't leak."""
        new = [t for t in texts if t.continuation.strip() and _text_key(t) not in self.held_out]
        scores = _apply(np.array(self.weights), features(new)).tolist() if new else []
        known = {**self.held_out, **dict(zip(map(_text_key, new), scores, strict=True))}
        return [known.get(_text_key(text)) for text in texts]


def _apply(weights: NDArray[Any], features: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(features @ weights[:-1] + weights[-1])


def _text_key(text: Text) -> str:
    return sha256(ascii((text.prompt.strip(), text.continuation.strip())).encode()).hexdigest()[:24]


def _format(figure: Estimate, form: str) -> str:
    if figure.value is None:
        return "unknown"
    interval = "" if figure.low is None else f" (95%: {figure.low:{form}} to {figure.high:{form}})"
    return f"{figure.value:{form}}{interval}"
