"""A model that one device cannot hold, laid over several by accelerate."""

import tempfile
from dataclasses import dataclass
from typing import Any

import torch
from accelerate.utils import get_max_memory
from transformers import PreTrainedModel

from daemon_eval import Model, UserError
from daemon_eval_plugins.backends.transformers.loading import read


@dataclass(frozen=True)
class DeviceMap:
    """The GPUs are filled first, then main memory. What is left is read from disk at each step."""

    strategy: str
    gpu_gib: float | None  # for weights, on each
    cpu_gib: float | None

    def load(self, model: Model, device: torch.device, dtype: torch.dtype) -> PreTrainedModel:
        if model.loaded is not None:
            raise UserError("device-map places a model as it loads. Give the model's id or folder.")
        limits = {}
        for place, free in get_max_memory().items():
            if place == "cpu" or device.type == "cuda":
                gib = self.cpu_gib if place == "cpu" else self.gpu_gib
                limits[place] = free if gib is None else int(gib * 2**30)
        # For weights that cannot be read from the checkpoint as they are.
        folder = tempfile.TemporaryDirectory(prefix="daemon-eval-")
        module: Any = read(
            model, dtype, device_map=self.strategy, max_memory=limits, offload_folder=folder.name
        )
        module.offload_folder = folder  # deleted with the model
        if module.device != device:
            raise UserError(
                f"The first layer of {model.name} has no room on {device}, where its input is "
                "made. Leave out device=, raise gpu-gib or cpu-gib, or try device-map=sequential."
            )
        ready: PreTrainedModel = module.eval().requires_grad_(False)
        return ready
