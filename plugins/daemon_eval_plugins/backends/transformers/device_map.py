"""A model that one device cannot hold is spread over several, by accelerate."""

import tempfile
from dataclasses import dataclass
from typing import Any

import torch
from accelerate.utils import get_max_memory
from transformers import PreTrainedModel

from daemon_eval import Model, UserError
from daemon_eval_plugins.backends.transformers.loading import load_checkpoint


@dataclass(frozen=True)
class DeviceMap:
    """Where weights go: on the GPUs, then in main memory, and the rest on disk."""

    strategy: str
    gpu_gib: float | None  # This limits the weights on each GPU.
    cpu_gib: float | None

    def load(self, model: Model, device: torch.device, dtype: torch.dtype) -> PreTrainedModel:
        if model.loaded is not None:
            raise UserError("device-map places a model as it loads. Give the model's id or folder.")
        limits = {}
        for target, free in get_max_memory().items():
            if target == "cpu" or device.type == "cuda":
                gib = self.cpu_gib if target == "cpu" else self.gpu_gib
                limits[target] = free if gib is None else int(gib * 2**30)
        # Weights that cannot be read straight from the checkpoint are written here.
        folder = tempfile.TemporaryDirectory(prefix="daemon-eval-")
        module: Any = load_checkpoint(
            model, dtype, device_map=self.strategy, max_memory=limits, offload_folder=folder.name
        )
        module.offload_folder = folder  # The folder is deleted with the model.
        if module.device != device:
            raise UserError(
                f"The first layer of {model.name} has no room on {device}, where its input is "
                "made. Leave out device=, raise gpu-gib or cpu-gib, or try device-map=sequential."
            )
        ready: PreTrainedModel = module.eval().requires_grad_(False)
        return ready
