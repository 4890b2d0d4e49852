"""Δref is a summary of how far a decoder is from human text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from annotated_types import MinLen

from daemon_eval import DerivedMetric, Register, hookimpl

_PAPER_METRICS = ("seq-rep-4", "tok-rep-32", "coherence", "diversity", "exp-entropy")


@dataclass
class DeltaRef(DerivedMetric):
    """The mean absolute gap from the human figures of several metrics, each in its own units.

    Attributes:
        metrics: The metrics whose gaps are averaged. The default five are inferred from the
            paper's table.
    """

    metrics: Annotated[tuple[str, ...], MinLen(1)] = _PAPER_METRICS
    column_heading = "Δref"

    @property
    def parts(self) -> Sequence[str]:
        return self.metrics

    def combine(self, gaps: Sequence[float]) -> float:
        return sum(gaps) / len(gaps)


@hookimpl
def register_metrics(register: Register) -> None:
    register("delta-ref", DeltaRef)
