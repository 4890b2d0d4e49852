"""What a user asks of a constraint, in place of the human mean."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from daemon_eval.util.errors import UserError
from daemon_eval.util.options import Option
from daemon_eval.util.spec import Spec

_OPTIONS = ("target", "at-least", "at-most")


@dataclass(frozen=True)
class Goal:
    """A user's target or bounds for a metric's mean, which replace the human mean.

    Both are in the table's units. A target is two equal bounds.

    Attributes:
        at_least: The lowest mean that is wanted, or None for no lower bound.
        at_most: The highest mean that is wanted, or None for no upper bound.
    """

    at_least: float | None = None
    at_most: float | None = None

    @classmethod
    def split(cls, wanted: str, reserved: Collection[str]) -> tuple[str, Goal | None]:
        """Split a constraint's SPEC into its metric's SPEC and its goal, if it has one.

        `reserved` names the metric's own options, which are never read as a goal.

        :meta private:
        """
        spec = Spec.parse(wanted)
        own = dict(spec.options)
        given = [name for name in _OPTIONS if name in own and name not in reserved]
        if not given:
            return wanted, None
        values = {name: _number(name, own.pop(name), spec.name) for name in given}
        if "target" in values and len(values) > 1:
            raise UserError(f"{wanted} has both a target and a bound. Keep one.")
        low, high = (values.get(name, values.get("target")) for name in ("at-least", "at-most"))
        if low is not None and high is not None and low > high:
            raise UserError(f"In {wanted}, at-least is above at-most. Swap them.")
        return str(Spec(spec.name, own)), cls(low, high)

    def __str__(self) -> str:
        if self.at_least is None:
            return f"≤ {self.at_most:g}"
        if self.at_most is None:
            return f"≥ {self.at_least:g}"
        is_target = self.at_least == self.at_most
        return f"= {self.at_most:g}" if is_target else f"{self.at_least:g} to {self.at_most:g}"


@dataclass(frozen=True)
class Constraints:
    """The metrics that a run wants fitted.

    Attributes:
        specs: Each metric's SPEC, without its goal.
        goals: The goal of each metric that has one. The others aim at the human mean.
        named: The SPECs that the user spelled out, and did not get by the word `default`.
        ending: The SPEC of a metric of how texts end, which goes with the default constraints.
    """

    specs: Sequence[str] = ()
    goals: Mapping[str, Goal] = field(default_factory=dict)
    named: Collection[str] = ()
    ending: str | None = None


def _number(name: str, value: object, owner: str) -> float:
    number = Option(name, float, None).convert(value, owner)
    assert isinstance(number, float)
    return number
