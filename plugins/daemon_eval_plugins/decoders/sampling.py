"""The usual samplers, each of which is `sample` with one rule."""

from dataclasses import dataclass
from typing import Annotated

from annotated_types import Ge

from daemon_eval import Context, Register, Request, Sampler, hookimpl
from daemon_eval_plugins.decoders.model_card import ModelCard
from daemon_eval_plugins.decoders.stack import LlamaCpp, Mass, Sample


@dataclass(kw_only=True)
class Greedy(Sampler):
    """Takes the likeliest token at each step, whatever the temperature."""

    is_random = False

    def request(self, context: Context) -> Request:
        return Sample(temperature=0.0).request(context)


@dataclass(kw_only=True)
class TopK(Sampler):
    """Samples among the k likeliest tokens (Fan et al. 2018).

    Attributes:
        k: The number of tokens that are kept.
    """

    k: Annotated[int, Ge(1)] = 50

    def request(self, context: Context) -> Request:
        return Sample(temperature=self.temperature, top_k=self.k).request(context)


@dataclass(kw_only=True)
class Nucleus(Sampler):
    """Samples among the likeliest tokens that hold mass p (Holtzman et al. 2020).

    Attributes:
        p: The probability that the kept tokens hold together.
    """

    p: Mass = 0.95

    def request(self, context: Context) -> Request:
        return Sample(temperature=self.temperature, top_p=self.p).request(context)


@dataclass(kw_only=True)
class Typical(Sampler):
    """Samples among the tokens whose surprisal is nearest the entropy (Meister et al. 2023).

    Attributes:
        mass: The probability that the kept tokens hold together.
    """

    mass: Mass = 0.95

    def request(self, context: Context) -> Request:
        return Sample(temperature=self.temperature, typical=self.mass).request(context)


@dataclass(kw_only=True)
class MinP(Sampler):
    """Samples among tokens at least p times as likely as the likeliest (Nguyen et al. 2024).

    Attributes:
        p: The least probability of a kept token, as a share of the highest.
    """

    p: Mass = 0.1

    def request(self, context: Context) -> Request:
        return Sample(temperature=self.temperature, min_p=self.p).request(context)


@dataclass(kw_only=True)
class Epsilon(Sampler):
    """Samples among tokens with probability at least epsilon (Hewitt et al. 2022).

    Attributes:
        epsilon: The least probability of a kept token.
    """

    epsilon: Mass = 3e-4

    def request(self, context: Context) -> Request:
        return Sample(temperature=self.temperature, epsilon=self.epsilon).request(context)


@dataclass(kw_only=True)
class Eta(Sampler):
    """Samples above a floor that drops where the entropy is high (Hewitt et al. 2022).

    Attributes:
        epsilon: The floor on a token's probability where the entropy is low.
    """

    epsilon: Mass = 9e-4

    def request(self, context: Context) -> Request:
        return Sample(temperature=self.temperature, eta=self.epsilon).request(context)


@hookimpl
def register_decoders(register: Register) -> None:
    register("sample", Sample)
    register("model-card", ModelCard)
    register("llama-cpp", LlamaCpp)
    register("greedy", Greedy)
    register("top-k", TopK)
    register("nucleus", Nucleus)
    register("typical", Typical)
    register("min-p", MinP)
    register("epsilon", Epsilon)
    register("eta", Eta)
