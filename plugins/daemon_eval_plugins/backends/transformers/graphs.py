"""Steps replayed from CUDA graphs, since launching their kernels takes longer than running them."""

import gc
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor
from transformers import PreTrainedModel

from daemon_eval_plugins.backends.transformers.attention import SharedPromptCache
from daemon_eval_plugins.backends.transformers.kernel import CacheView, describe
from daemon_eval_plugins.backends.transformers.layer_norm import FusedLayerNorm
from daemon_eval_plugins.backends.transformers.steppers import SharedPromptStepper, next_logits

_FEWEST_ROWS = 32  # below this, a step's time goes on reading the weights


@dataclass
class _Step:
    graph: torch.cuda.CUDAGraph
    view: CacheView
    logits: Tensor


class Graphs:
    """A model's step, captured once for each of a few numbers of rows: 32, 48, 64, 96, 128..."""

    def __init__(self, module: PreTrainedModel) -> None:
        self.module, self.device = module, module.device
        self.steps: dict[int, _Step] = {}
        self.stream, self.pool = torch.cuda.Stream(self.device), torch.cuda.graph_pool_handle()

    def start(self, prompts: Sequence[Sequence[int]], count: int, steps: int) -> "GraphStepper":
        return GraphStepper(self, prompts, count, steps)

    def step_for(self, cache: SharedPromptCache) -> _Step:
        last = len(cache.prompt_of_row) - 1
        spare_bits = max(0, last.bit_length() - 2)
        rows = max(_FEWEST_ROWS, (last >> spare_bits) + 1 << spare_bits)
        if rows not in self.steps:
            with torch.inference_mode(False):  # or calls outside that mode could not load it
                view = CacheView(cache, rows)
            self.steps[rows] = self._capture(view)
        return self.steps[rows]

    def _capture(self, view: CacheView) -> _Step:
        graph = torch.cuda.CUDAGraph()
        inputs = (self.module, view.tokens[:, None], view.positions[:, None], view)
        torch.cuda.synchronize(self.device)
        with torch.cuda.stream(self.stream), FusedLayerNorm():
            next_logits(*inputs)  # compiles and loads the kernels, which a capture may not
            capture = torch.cuda.graph(graph, self.pool, self.stream, "thread_local")
            with capture, _undisturbed():
                return _Step(graph, view, next_logits(*inputs))


class GraphStepper(SharedPromptStepper):
    def __init__(
        self, graphs: Graphs, prompts: Sequence[Sequence[int]], count: int, steps: int
    ) -> None:
        super().__init__(graphs.module, prompts, count, steps)
        self.graphs, self.table = graphs, describe(self.cache)

    def select(self, rows: Tensor) -> None:
        super().select(rows)
        self.table = describe(self.cache)

    def _advance(self, tokens: Tensor, positions: Tensor) -> Tensor:
        step = self.graphs.step_for(self.cache)
        step.view.load(self.cache, self.table, tokens, positions)
        step.graph.replay()
        # A copy, since another stepper may replay the same graph.
        return step.logits[: len(tokens)].clone(memory_format=torch.contiguous_format)


@contextmanager
def _undisturbed() -> Iterator[None]:
    """A model that reads a tensor's value raises an error here, before it can break the capture.

    Collecting another model's graphs would break it too.
    """
    mode, collecting = torch.cuda.get_sync_debug_mode(), gc.isenabled()
    with warnings.catch_warnings(action="ignore"):  # that the mode is a prototype
        torch.cuda.set_sync_debug_mode("error")
    gc.disable()
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(mode)
        if collecting:
            gc.enable()
