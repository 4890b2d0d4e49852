"""DAEMON, with μ fitted for the very sampler that will run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np
from annotated_types import Ge, Gt

from daemon_eval import Context, Example, Fit, Register, energy, hookimpl
from daemon_eval_plugins.decoders.fitting import Evidence, FittedResampler
from daemon_eval_plugins.decoders.pilot import find_temperature

_PILOT_PROMPTS = 24


@dataclass(kw_only=True)
class Daemon(FittedResampler):
    """DAEMON (Ji et al. 2024) with a convex fit, and a temperature from a pilot sample."""

    candidates: Annotated[int, Ge(2)] = 8
    fit_for: Literal["metrics", "likelihood"] = "metrics"
    ridge: Annotated[float, Gt(0)] = 1e-3

    def fit(self, examples: Sequence[Example], context: Context) -> Fit:
        evidence = Evidence(self, examples, context)
        temperature = self.sampler(context).temperature
        if self.fit_for == "metrics" and not self.has_temperature:

            def pilot(at: float) -> energy.Array:
                sampler, count = self.sampler(context, at), (self.candidates + 1) // 2
                return evidence.draw(f"pilot at τ={at}", sampler, count, _PILOT_PROMPTS)

            temperature = find_temperature(pilot, evidence.targets)
        features = evidence.draw("fit", self.sampler(context, temperature), self.candidates)
        features, human = map(energy.with_missing_flags, (features, evidence.human))
        if self.fit_for == "metrics":
            solution = energy.fit_sampler(features, np.nanmean(human, axis=0), self.ridge)
            return evidence.report(solution, temperature)
        fit = evidence.report(energy.fit_likelihood(features, human, self.ridge), temperature)
        return replace(fit, notes=["This fit is for likelihood, and does not aim at the targets."])


@hookimpl
def register_decoders(register: Register) -> None:
    register("daemon", Daemon)
