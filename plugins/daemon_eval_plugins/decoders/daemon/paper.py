"""DAEMON as the paper gives it: Algorithm 1 to fit, Algorithm 2 to sample."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from annotated_types import Ge, Gt

from daemon_eval import Context, Example, Fit, Register, UserError, energy, hookimpl
from daemon_eval_plugins.decoders.daemon.fitting import FitData, FittedResampler
from daemon_eval_plugins.decoders.resampler import sampler_at

_TEMPERATURE = 0.97


@dataclass(kw_only=True)
class DaemonPaper(FittedResampler):
    """Runs DAEMON (Ji et al. 2024) as published: a pooled fit at τ = 1, then sampling at 0.97.

    Attributes:
        candidates: The number of candidates for each prompt.
        draws: The number of samples for each fitting prompt. By default it is `candidates`.
        rate: Adam's learning rate.
        tolerance: The relative error at which the fit stops.
        max_steps: The number of steps after which it stops in any case.
    """

    candidates: Annotated[int, Ge(1)] = 25
    draws: Annotated[int, Ge(2)] | None = None
    rate: Annotated[float, Gt(0)] = 0.005
    tolerance: Annotated[float, Gt(0)] = 0.001
    max_steps: Annotated[int, Ge(1)] = 50_000

    def check(self, context: Context) -> None:
        super().check(context)
        for metric, goal in context.constraints.goals.items():
            if goal.at_least != goal.at_most:
                raise UserError(
                    f"The paper's fit takes no bound, such as {metric} {goal}. "
                    "Give a target, or use --decoder daemon."
                )

    def fit(self, examples: Sequence[Example], context: Context) -> Fit:
        data = FitData(self, examples, context)
        targets = data.bounds.low
        for metric, target in zip(data.metrics, targets, strict=True):
            if target == 0:
                raise UserError(
                    f"The target of {metric.identity.label} is 0, and the paper's fit divides "
                    "by it. Leave it out of --constrain, or use --decoder daemon."
                )
        untempered = sampler_at(self.proposal, 1.0, context)
        features = data.draw("fit", untempered, self.draws or self.candidates)
        solution = energy.fit_pooled(features, targets, self.rate, self.tolerance, self.max_steps)
        temperature = self.sampler(context).temperature if self.has_temperature else _TEMPERATURE
        proposal = {"proposal": self.proposal, "temperature": temperature}
        return data.report(solution, proposal, self.candidates)


@hookimpl
def register_decoders(register: Register) -> None:
    register("daemon-paper", DaemonPaper)
