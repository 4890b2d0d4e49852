"""Steps are replayed from CUDA graphs, since launching kernels takes longer than running them."""

import gc
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor

from daemon_eval_plugins.backends.transformers.attention_kernel import CacheView, address_table
from daemon_eval_plugins.backends.transformers.kv_cache import SharedPromptCache
from daemon_eval_plugins.backends.transformers.layer_norm import FusedLayerNorm
from daemon_eval_plugins.backends.transformers.prefill import PromptReader
from daemon_eval_plugins.backends.transformers.steppers import SharedPromptStepper, next_logits

_MIN_ROWS = 32  # Below this, a step's time goes on reading the weights.


@dataclass
class _CapturedStep:
    graph: torch.cuda.CUDAGraph
    view: CacheView
    logits: Tensor


class CudaGraphs:
    """A model's step, captured once for each of a few numbers of rows: 32, 48, 64, 96, 128..."""

    def __init__(self, reader: PromptReader) -> None:
        self.reader, self.module, self.device = reader, reader.module, reader.module.device
        self.steps: dict[int, _CapturedStep] = {}
        self.stream, self.pool = torch.cuda.Stream(self.device), torch.cuda.graph_pool_handle()

    def start(self, prompts: Sequence[Sequence[int]], count: int, steps: int) -> GraphStepper:
        return GraphStepper(self, prompts, count, steps)

    def step_for(self, cache: SharedPromptCache) -> _CapturedStep:
        """Return the smallest step with room for the cache's rows, capturing it if it is new."""
        last = len(cache.prompt_of_row) - 1
        spare_bits = max(0, last.bit_length() - 2)
        rows = max(_MIN_ROWS, (last >> spare_bits) + 1 << spare_bits)
        if rows not in self.steps:
            # A view that was made in inference mode could not be loaded outside it.
            with torch.inference_mode(False):
                view = CacheView(cache, rows)
            self.steps[rows] = self._capture(view)
        return self.steps[rows]

    def _capture(self, view: CacheView) -> _CapturedStep:
        graph = torch.cuda.CUDAGraph()
        inputs = (self.module, view.tokens[:, None], view.positions[:, None], view)
        torch.cuda.synchronize(self.device)
        with torch.cuda.stream(self.stream), FusedLayerNorm():
            next_logits(*inputs)  # This compiles and loads the kernels, which a capture may not do.
            capture = torch.cuda.graph(graph, self.pool, self.stream, "thread_local")
            with capture, _protecting_capture():
                return _CapturedStep(graph, view, next_logits(*inputs))


class GraphStepper(SharedPromptStepper):
    """A `SharedPromptStepper` that replays a CUDA graph at each step."""

    def __init__(
        self, graphs: CudaGraphs, prompts: Sequence[Sequence[int]], count: int, steps: int
    ) -> None:
        super().__init__(graphs.reader, prompts, count, steps)
        self.cache.reserve(steps)  # The table's addresses must hold from step to step.
        self.graphs, self.table = graphs, address_table(self.cache)

    def select(self, rows: Tensor) -> None:
        super().select(rows)
        self.table = address_table(self.cache)

    def _advance(self, tokens: Tensor, positions: Tensor) -> Tensor:
        step = self.graphs.step_for(self.cache)
        step.view.load(self.cache, self.table, tokens, positions)
        step.graph.replay()
        # The logits are copied, since another stepper may replay the same graph.
        return step.logits[: len(tokens)].clone(memory_format=torch.contiguous_format)


@contextmanager
def _protecting_capture() -> Iterator[None]:
    """Forbid reading a tensor's value, and pause garbage collection. Either breaks a capture."""
    mode, collecting = torch.cuda.get_sync_debug_mode(), gc.isenabled()
    with warnings.catch_warnings(action="ignore"):  # torch warns that this mode is a prototype.
        torch.cuda.set_sync_debug_mode("error")
    gc.disable()
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(mode)
        if collecting:
            gc.enable()
