"""A tilt is a sum of token features with their weights, which is added to the model's logits."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from daemon_eval import Context, Step, Tables, Tilt, TokenFeature, Tokens, UserError

if TYPE_CHECKING:
    import torch
    from torch import Tensor

_WEIGHTS = "weights"


@dataclass(frozen=True)
class WeightedFeature:
    """One term of a tilt. Its weights have the shape [values, weights per value]."""

    feature: TokenFeature
    tables: Tables
    weights: Tensor

    @classmethod
    def unpacked(cls, spec: str, packed: str, context: Context) -> WeightedFeature:
        """Load a feature from the text that `pack` made of its tables and weights."""
        feature, saved = context.feature(spec), dict(unpack(packed))
        weights = saved.pop(_WEIGHTS)
        with feature.blamed("to load its tables"):
            return cls(feature, feature.load_tables(saved, context), weights)

    def with_settings(self, settings: Mapping[str, float]) -> WeightedFeature:
        weights = self.weights.clone()
        for name, index in self.feature.settings.items():
            weights[index, 0] += settings.get(name, 0.0)
        return replace(self, weights=weights)

    def to(self, device: torch.device) -> WeightedFeature:
        tables = {name: table.to(device) for name, table in self.tables.items()}
        return replace(self, tables=tables, weights=self.weights.to(device))

    def add_to(self, scores: Tensor, step: Step) -> None:
        import torch

        ids = self.feature.support(step, self.tables)
        if ids is None:
            every = torch.arange(scores.shape[1], device=scores.device).expand_as(scores)
            scores += self._score(step, Tokens(every, step.log_ratios, is_vocabulary=True))
        else:
            added = self._score(step, Tokens(ids, step.log_ratios.gather(1, ids)))
            scores.scatter_(1, ids, scores.gather(1, ids) + added)

    def _score(self, step: Step, tokens: Tokens) -> Tensor:
        values = self.feature.values(step, tokens, self.tables)
        return self.feature.score(values, self.weights, tokens, self.tables)


@dataclass(frozen=True)
class FeatureTilt:
    """The `Tilt` that adds some weighted features to the logits, or to those of an inner tilt."""

    terms: Sequence[WeightedFeature]
    inner: Tilt | None = None
    _on_device: dict[torch.device, list[WeightedFeature]] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    def __call__(self, step: Step) -> Tensor:
        scores = (self.inner(step) if self.inner else step.logits).clone()
        if scores.device not in self._on_device:
            self._on_device[scores.device] = [
                term.to(scores.device) for term in self.terms if term.weights.any()
            ]
        for term in self._on_device[scores.device]:
            with term.feature.blamed("to score the next token"):
                term.add_to(scores, step)
        return scores


def blank_step(context: Context) -> Step:
    """Return one row in which every token is as likely, to learn a feature's shape from."""
    import torch

    size = context.model.config.get_text_config().vocab_size
    return Step(torch.zeros(1, size), torch.zeros(1, 1).long(), torch.zeros(1, 1).long())


def unweighted(feature: TokenFeature, saved: Tables, context: Context) -> WeightedFeature:
    """Return a feature with weights of 0, given what its `fit_tables` returned."""
    with feature.blamed("to give its values"):
        tables, step = feature.load_tables(saved, context), blank_step(context)
        values = feature.values(step, Tokens(step.history, step.logits[:, :1]), tables)
    if getattr(values, "ndim", None) != 3 or not values.is_floating_point():
        raise feature.fault("must give its values as floats of shape [rows, tokens, values].")
    weights = step.logits.new_zeros(values.shape[2], feature.weights_per_value(tables))
    return WeightedFeature(feature, tables, weights)


def setting_alone(spec: str, settings: Mapping[str, float], context: Context) -> FeatureTilt:
    """Return the tilt of one feature that has not been fitted, and has only these settings."""

    def load() -> WeightedFeature:
        feature, counts = context.feature(spec), blank_step(context).logits[0]
        return unweighted(feature, feature.fit_tables(counts, context), context)

    term = context.shared((setting_alone, spec, context.model), load)
    return FeatureTilt([term.with_settings(settings)])


def pack(tables: Tables, weights: Tensor | None = None) -> str:
    """Write tensors as text for a fit's JSON: a compressed .npz in base64, with float16 floats."""
    import numpy as np

    if _WEIGHTS in tables:
        raise ValueError(f"A table may not be named {_WEIGHTS!r}, since the fit's own is.")
    named = {**tables, **({} if weights is None else {_WEIGHTS: weights})}
    arrays = {k: (x.half() if x.is_floating_point() else x).cpu().numpy() for k, x in named.items()}
    np.savez_compressed(file := io.BytesIO(), allow_pickle=False, **arrays)
    return base64.b64encode(file.getvalue()).decode()


def unpack(packed: str) -> Tables:
    """Read the tensors that `pack` wrote."""
    import numpy as np
    import torch

    try:
        with np.load(io.BytesIO(base64.b64decode(packed)), allow_pickle=False) as arrays:
            tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
    except Exception as error:  # Base64, zip, zlib and NumPy each raise their own.
        raise UserError("The weights in this fit are damaged. Fit again.") from error
    return {name: x.float() if x.is_floating_point() else x for name, x in tensors.items()}
