"""Two-sample tests ask whether a row's texts can be told from the human ones."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from annotated_types import MinLen

from daemon_eval import Context, Estimate, Jackknife, Register, SetMetric, Text, hookimpl
from daemon_eval_plugins.metrics.coherence import Coherence
from daemon_eval_plugins.metrics.featurisers import (
    EncoderFeaturiser,
    LanguageFeaturiser,
    featuriser_named,
)
from daemon_eval_plugins.metrics.mauve import Mauve

_FEWEST_DOCUMENTS = 4


@dataclass
class TwoSampleTest(SetMetric, ABC):
    """A comparison of the texts' features with the references', under each featuriser.

    Attributes:
        featurisers: The models whose states are compared. Each is a causal language model, a masked
            one or a sentence encoder. By default they are gpt2 and `model`.
        model: The sentence encoder that is the second featuriser by default.
    """

    featurisers: Annotated[tuple[str, ...], MinLen(1)] | str | None = None
    model: str = Coherence.model
    direction = "lower"
    role = "nearness"
    needs_reference = True
    model_setting = "encoder"

    @abstractmethod
    def compare(self, human: Any, generated: Any, texts: Sequence[Text]) -> Jackknife:
        """Return the figure for one featuriser's standardised features."""

    def depends_on(self, context: Context) -> Mapping[str, object]:
        return {each.name: each.depends_on(context) for each in self._featurisers(context)}

    def score(self, texts: Sequence[Text], context: Context) -> Estimate | dict[str, Jackknife]:
        from daemon_eval_plugins.metrics.two_sample_statistics import standardised

        if (count := len({text.document for text in texts})) < _FEWEST_DOCUMENTS:
            note = f"it needs {_FEWEST_DOCUMENTS} documents, and there are {count}"
            return Estimate(None, note=note)
        return {
            each.name: self.compare(*standardised(*each.features(texts, context)), texts)
            for each in self._featurisers(context)
        }

    def _featurisers(self, context: Context) -> list[LanguageFeaturiser | EncoderFeaturiser]:
        if self.featurisers is None:
            return [LanguageFeaturiser(Mauve.model), EncoderFeaturiser(self.model)]
        names = [self.featurisers] if isinstance(self.featurisers, str) else self.featurisers
        return [featuriser_named(name, context) for name in dict.fromkeys(names)]


class Mmd(TwoSampleTest):
    """The distance from human text, which scores 0: the squared maximum mean discrepancy × 1000."""

    column_unit = "× 1000"
    floor = 0.0

    def compare(self, human: Any, generated: Any, texts: Sequence[Text]) -> Jackknife:
        from daemon_eval_plugins.metrics.two_sample_statistics import squared_mmd

        found = squared_mmd(human, generated, [text.document for text in texts])
        return Jackknife(1000 * found.value, {name: 1000 * x for name, x in found.without.items()})


class Discriminator(TwoSampleTest):
    """How often a classifier picks the human text of a prompt's two. Human text scores 50%."""

    column_unit = "%"
    floor = 50.0
    bounds = (0.0, 100.0)

    def compare(self, human: Any, generated: Any, texts: Sequence[Text]) -> Jackknife:
        from daemon_eval_plugins.metrics.two_sample_statistics import human_picked

        picked = human_picked(human, generated, [text.document for text in texts])
        mean = Jackknife.of_mean((100 * picked).tolist(), texts)
        shifts = {name: x - mean.value for name, x in mean.without.items()}
        # As in Agresti and Coull's interval, two made-up documents, one all right and one all
        # wrong, keep the variance from vanishing where the real ones happen to agree.
        shifts |= {"all right": -50 / len(shifts), "all wrong": 50 / len(shifts)}
        # Each document also trains the classifier of the others, which can double the variance.
        without = {name: mean.value + math.sqrt(2) * shift for name, shift in shifts.items()}
        return Jackknife(mean.value, without)


@hookimpl(trylast=True)
def register_metrics(register: Register) -> None:
    register("mmd", Mmd)
    register("discriminator", Discriminator)
