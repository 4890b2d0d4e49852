"""Greedy decoding, plain sampling, and the usual truncations."""

from dataclasses import dataclass, replace
from typing import Annotated

from annotated_types import Ge, Gt, Le

from daemon_eval import Context, Register, Request, Sampler, hookimpl

Mass = Annotated[float, Gt(0), Le(1)]


@dataclass(kw_only=True)
class Sample(Sampler):
    """Sampling from the whole distribution."""


@dataclass(kw_only=True)
class Greedy(Sampler):
    """The likeliest token at each step, which no temperature changes."""

    def request(self, context: Context) -> Request:
        return replace(super().request(context), temperature=0.0)


@dataclass(kw_only=True)
class TopK(Sampler):
    """Sampling among the k likeliest tokens (Fan et al. 2018)."""

    k: Annotated[int, Ge(1)] = 50

    def request(self, context: Context) -> Request:
        return replace(super().request(context), top_k=self.k)


@dataclass(kw_only=True)
class Nucleus(Sampler):
    """Sampling among the likeliest tokens that hold mass p (Holtzman et al. 2020)."""

    p: Mass = 0.95

    def request(self, context: Context) -> Request:
        return replace(super().request(context), top_p=self.p)


@dataclass(kw_only=True)
class Typical(Sampler):
    """Sampling among the tokens whose surprisal is nearest the entropy (Meister et al. 2023)."""

    mass: Mass = 0.95

    def request(self, context: Context) -> Request:
        return replace(super().request(context), typical_p=self.mass)


@hookimpl
def register_decoders(register: Register) -> None:
    register("sample", Sample)
    register("greedy", Greedy)
    register("top-k", TopK)
    register("nucleus", Nucleus)
    register("typical", Typical)
