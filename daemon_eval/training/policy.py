"""The model in training."""

import copy
import inspect
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from peft import IA3Config, LoraConfig, get_peft_model
from torch import Tensor
from transformers import AutoModelForCausalLM, GenerationConfig
from transformers.pytorch_utils import Conv1D
from trl.trainer.utils import FusedCausalLMOutput

from daemon_eval.api.decoder import sample_trained
from daemon_eval.api.model import Model
from daemon_eval.api.request import Continuation, Prompt
from daemon_eval.runtime.context import RunContext
from daemon_eval.runtime.presets import EXACT_BACKEND
from daemon_eval.training.config import TrainingConfig
from daemon_eval.util.errors import UserError

IGNORED = -100  # A token with this label is not learnt.
_BANNED_LOGIT = -1e4  # It is finite, since a human text may spell out the end-of-text token.


class Policy:
    """A float32 copy of the run's model, which can be trained, sampled from and saved."""

    def __init__(self, context: RunContext, config: TrainingConfig) -> None:
        self.context, source = context, context.model
        self.device = torch.device(str(context.backend.depends_on(context)["device"]))
        with source.loading():
            plain: Any = copy.deepcopy(source.loaded) or AutoModelForCausalLM.from_pretrained(
                source.name, dtype=torch.float32, trust_remote_code=False
            )
        self.plain = plain.to(self.device, torch.float32).requires_grad_(True)
        # So few texts hold too little of the vocabulary to learn its embeddings from.
        plain.get_input_embeddings().requires_grad_(False)
        plain.get_output_embeddings().requires_grad_(False)
        self.module = plain if config.trained == "all" else self._with_adapters(config.lora)
        self.module.eval()  # Dropout would make the log-probabilities those of another model.
        self.ends = torch.tensor(source.eos_ids, dtype=torch.long, device=self.device)
        self.takes_positions = "position_ids" in inspect.signature(plain.forward).parameters

    def module_for_trainer(self) -> Any:
        """Return new modules around the same weights, which a trainer may patch and configure."""
        return copy.deepcopy(self.module, {id(each): each for each in self.module.parameters()})

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor, labels: Tensor, **_: object
    ) -> FusedCausalLMOutput:
        """Return each token's log-probability as it would be sampled, in place of TRL's forward.

        TRL's numbers positions through the padding, knows no rule for the end of a text, and on a
        CPU takes 1.75 times as long. The figures that TRL only logs are left at zero.
        """
        is_scored = labels[:, 1:] != IGNORED
        skipped = int(is_scored.any(0).int().argmax())
        kept, mask = is_scored.shape[1] - skipped, attention_mask[:, :-1]
        extras = {"position_ids": (mask.cumsum(1) - 1).clamp(min=0)} if self.takes_positions else {}
        logits = self.plain(
            input_ids[:, :-1], attention_mask=mask, use_cache=False, logits_to_keep=kept, **extras
        ).logits[:, -kept:]
        may_end = self.context.request.stop_at_eos
        allowed = logits if may_end else logits.index_fill(2, self.ends, _BANNED_LOGIT)
        every = allowed.log_softmax(2)
        targets = input_ids[:, -kept:]
        own = every.gather(2, targets[..., None])[..., 0]
        if may_end and len(self.ends) > 1:  # Any of these tokens ends the text.
            own = own.where(~torch.isin(targets, self.ends), every[..., self.ends].logsumexp(2))
        log_probs = torch.nn.functional.pad(own, (skipped, 0)).where(is_scored, 0)
        zeros = torch.zeros_like(log_probs)
        return FusedCausalLMOutput(
            log_probs=log_probs,
            label_mask=is_scored,
            entropy=zeros,
            mean_logits=zeros,
            is_top1=zeros.bool(),
        )

    def tokens(self, prompt: str, text: str | Sequence[int]) -> tuple[list[int], list[int]]:
        """Return the ids of the prompt and of the text, with an end-of-text token if it ended."""
        model, request = self.context.model, self.context.request
        before, ids = model.tokenizer.encode_pair(prompt, text, request)
        has_ended = request.stop_at_eos and len(ids) < request.max_new_tokens
        return before, ids + model.eos_ids[: int(has_ended)]

    def sample(self, prompts: Sequence[Prompt], count: int = 1) -> list[Continuation]:
        """Draw `count` plain samples for each prompt, with their likelihood under the base."""
        self.check_finite()
        base = self.context
        # A backend lays the weights out as they are when it loads, so each draw has a new one.
        own = replace(
            base,
            model=Model((self.plain, base.model.tokenizer.inner)),
            backend_spec=EXACT_BACKEND,
            loaded={},
        )
        return sample_trained(own, base, prompts, count)

    def check_finite(self) -> None:
        """Raise `UserError` if the training has diverged."""
        if not all(each.sum().isfinite() for each in self.module.parameters()):
            raise UserError("The weights diverged. Lower --learning-rate, and take a new --out.")

    def save(self, folder: Path) -> None:
        """Save an ordinary model, whose default is the plain sampling that it was trained for."""
        self.check_finite()
        whole = self.plain if self.module is self.plain else self.module.merge_and_unload()
        earlier = whole.generation_config
        whole.generation_config = GenerationConfig(
            do_sample=True,
            top_k=0,
            bos_token_id=earlier.bos_token_id,
            pad_token_id=earlier.pad_token_id,
            eos_token_id=self.context.model.eos_ids or None,
        )
        if self.context.model.dtype == torch.bfloat16:
            _round_stochastically(whole, self.context.request.seed)
        whole.save_pretrained(folder)
        self.context.model.tokenizer.inner.save_pretrained(folder)

    def _with_adapters(self, rank: int | None) -> Any:
        """Add LoRA, or with no rank add (IA)³: a gain on each output of each linear layer."""
        torch.manual_seed(self.context.request.seed % 2**32)
        is_transposed = any(isinstance(layer, Conv1D) for layer in self.plain.modules())
        layers: dict[str, Any] = {"target_modules": "all-linear", "fan_in_fan_out": is_transposed}
        adapters = (
            LoraConfig(r=rank, lora_alpha=2 * rank, **layers)
            if rank
            else IA3Config(feedforward_modules=[], **layers)
        )
        try:
            module = get_peft_model(self.plain, adapters)
        except ValueError as error:
            raise UserError(
                f"This model takes no adapters. Give --weights all. ({error})"
            ) from error
        adapters.base_model_name_or_path = None  # Otherwise each checkpoint would query the hub.
        return module


@torch.no_grad()
def _round_stochastically(module: Any, seed: int) -> None:
    """Round to bfloat16 without bias. Rounding to the nearest would undo most small changes."""
    random = torch.Generator(module.device).manual_seed(seed)
    for weight in module.parameters():
        bits = weight.view(torch.int32)
        bits.add_(torch.empty_like(bits).random_(2**16, generator=random)).bitwise_and_(-(2**16))
    module.to(torch.bfloat16)
