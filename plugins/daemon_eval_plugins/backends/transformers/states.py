"""A stepper that also keeps the last layer's states."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from torch import Tensor, nn
from transformers import PreTrainedModel

from daemon_eval import Stepper
from daemon_eval_plugins.backends.transformers.steppers import padded


class StatesStepper(Stepper):
    def __init__(
        self,
        module: PreTrainedModel,
        start: Callable[[], Stepper],
        prompts: Sequence[Sequence[int]],
        count: int,
    ) -> None:
        """`start` must give a stepper that calls the model, and does not replay a graph."""
        self.body: nn.Module = getattr(module.base_model, "decoder", module.base_model)
        self.device = module.device
        with self._watching():
            self.inner = start()
        is_token = padded(prompts, module.device, "left")[1]
        self.states = self.states.masked_fill(~is_token[..., None], 0).repeat_interleave(count, 0)
        self.logits = self.inner.logits

    def step(self, tokens: Tensor) -> None:
        with self._watching():
            self.inner.step(tokens)
        self.logits, self.states = self.inner.logits, self.states[:, -1:]

    def select(self, rows: Tensor) -> None:
        self.inner.select(rows)
        self.logits, self.states = self.inner.logits, self.states[rows]

    @contextmanager
    def _watching(self) -> Iterator[None]:
        def keep(module: nn.Module, inputs: object, output: Sequence[Tensor]) -> None:
            self.states = output[0].to(self.device).float()  # a device map may end on another

        with self.body.register_forward_hook(keep):
            yield
