"""The token feature contract: one term of the tilt that DAEMON fits to human text."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from daemon_eval.api.component import SelfContained
from daemon_eval.api.context import Context
from daemon_eval.api.step import Step

if TYPE_CHECKING:
    from torch import Tensor

#: A feature's own tensors, by name.
Tables = Mapping[str, "Tensor"]


@dataclass(frozen=True)
class Tokens:
    """The tokens that a feature is asked about: some for each row, or the whole vocabulary.

    Attributes:
        ids: Their ids, of shape [rows, tokens].
        log_ratios: Their part of `Step.log_ratios`, of the same shape.
        is_vocabulary: Whether each row lists every token, in order.
    """

    ids: Tensor
    log_ratios: Tensor
    is_vocabulary: bool = False

    def take(self, table: Tensor) -> Tensor:
        """Return the tokens' entries in a table, in a shape that broadcasts to theirs.

        Args:
            table: A number for each token of the vocabulary.
        """
        if self.is_vocabulary:
            return table[None]
        return table.index_select(0, self.ids.flatten()).view(self.ids.shape)

    def dot(self, vectors: Tensor, table: Tensor) -> Tensor:
        """Return the product of each row's vector with each of its tokens' vectors.

        Args:
            vectors: The rows' vectors, of shape [rows, size].
            table: The tokens' vectors, of shape [vocabulary, size].
        """
        import torch

        if self.is_vocabulary:
            # oneDNN is faster than torch's default on AMD's processors.
            takes_onednn = vectors.is_cpu and torch.backends.mkldnn.is_available()
            vectors = vectors.to_mkldnn() if takes_onednn else vectors
            return torch.nn.functional.linear(vectors, table).to_dense()
        # Small parts stay in the processor's cache.
        parts = zip(self.ids.split(64), vectors[:, :, None].split(64), strict=True)
        return torch.cat([torch.embedding(table, ids) @ part for ids, part in parts])[..., 0]


class TokenFeature(SelfContained, ABC):
    """Something about a possible next token, whose weight `daemon` fits to human text.

    A subclass need only define `values`. Each value times its weight is added to the token's logit.

    Attributes:
        ridge: The penalty on each squared weight, in nats of the whole human text. It keeps a fit
            on little text near the base model.
        rate: Adam's learning rate for the weights.
        is_whitened: Whether the ridge and the rate are for values that have been whitened, so that
            their scale does not matter. The default is True.
        settings: The weights that `daemon` adjusts on the model's own samples, by up to ±3, to meet
            its targets. Each has a name, and the index of its value. The default is none.
    """

    ridge: ClassVar[float] = 100.0
    rate: ClassVar[float] = 0.005
    is_whitened: ClassVar[bool] = True
    settings: ClassVar[Mapping[str, int]] = {}

    @abstractmethod
    def values(self, step: Step, tokens: Tokens, tables: Tables) -> Tensor:
        """Return the feature's values, as floats of shape [rows, tokens, values].

        Values that are the same for all of a row's tokens may have a second axis of size 1.

        Args:
            step: The rows.
            tokens: The tokens that they might take.
            tables: What `load_tables` returned, on the step's device.
        """

    def fit_tables(self, counts: Tensor, context: Context) -> Tables:
        """Return any tensors that the feature needs. They are saved with the fit.

        Args:
            counts: How often each token of the vocabulary occurs in the fitting examples.
            context: The run.
        """
        return {}

    def load_tables(self, saved: Tables, context: Context) -> Tables:
        """Return the saved tables, with any more that are too large to save.

        Args:
            saved: What `fit_tables` returned.
            context: The run.
        """
        return saved

    def support(self, step: Step, tables: Tables) -> Tensor | None:
        """Return ids of shape [rows, tokens], outside which the feature is 0. That saves time.

        Ids may be repeated. The default is None, which stands for the whole vocabulary.

        Args:
            step: The rows.
            tables: The feature's tables.
        """
        return None

    def weights_per_value(self, tables: Tables) -> int:
        """Return the number of weights that `score` takes for each value. The default is 1.

        Args:
            tables: The feature's tables.
        """
        return 1

    def score(self, values: Tensor, weights: Tensor, tokens: Tokens, tables: Tables) -> Tensor:
        """Return what to add to the tokens' logits, which should be affine in `weights`.

        Args:
            values: What `values` returned.
            weights: The weights, of shape [values, `weights_per_value`].
            tokens: The tokens.
            tables: The feature's tables.
        """
        return (values @ weights)[..., 0]
