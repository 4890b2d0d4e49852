"""TRL's trainers, on our own tokens, samples and reward. A dataset holds only row numbers."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from datasets import Dataset
from torch import Tensor
from transformers import PrinterCallback
from trl import DPOConfig, DPOTrainer, RLOOConfig, RLOOTrainer, SFTConfig, SFTTrainer
from trl.trainer.utils import identity, pad

from daemon_eval.api.text import Text
from daemon_eval.training.config import GROUP_SIZE, TrainingConfig
from daemon_eval.training.examples import Candidates, TrainingExample
from daemon_eval.training.model_folder import writing_in
from daemon_eval.training.policy import IGNORED, Policy
from daemon_eval.training.reward import Reward

RowTexts = Callable[[int], Sequence[TrainingExample]]  # It maps a row's number to its texts.
Batch = dict[str, Tensor]
_TOKENS_PER_PASS = {"cpu": 512, "cuda": 4096}
# Minimum risk training flattens its distribution over the candidates by this (Shen et al. 2016).
_SHARPNESS = 0.005


@dataclass(frozen=True)
class TrainerSetup:
    """What every trainer is set up from."""

    policy: Policy
    config: TrainingConfig
    checkpoints: str
    max_length: int  # It counts the tokens of a prompt and its text together.

    def sizes(self, texts_per_row: int) -> tuple[int, int]:
        """Return the rows in one pass through the model, and the passes in one update."""
        rows = max(1, self.config.batch_size // texts_per_row)
        tokens = _TOKENS_PER_PASS.get(self.policy.device.type, 512)
        room = tokens // (self.max_length * texts_per_row)
        at_once = max(n for n in range(1, rows + 1) if rows % n == 0 and n <= max(1, room))
        return at_once, rows // at_once

    def arguments(self, texts_per_row: int) -> dict[str, Any]:
        """Return the `TrainingArguments` that all methods share."""
        rows, passes = self.sizes(texts_per_row)
        return {
            "output_dir": self.checkpoints,
            "per_device_train_batch_size": rows,
            "gradient_accumulation_steps": passes,
            "max_steps": self.config.steps * self.config.reuse,
            "learning_rate": self.config.rate,
            # μ steers by what the model does now. Momentum would delay the answer, and clipped
            # gradients would keep their size as the gap closes: with either, the two swing.
            "adam_beta1": 0.0,
            "max_grad_norm": 0.0,
            "seed": self.policy.context.request.seed % 2**32,
            "use_cpu": self.policy.device.type == "cpu",
            "bf16": False,
            "activation_checkpointing": False,
            "router_aux_loss_coef": 0.0,
            "pad_to_multiple_of": None,
            "remove_unused_columns": False,
            "dataloader_pin_memory": False,
            "report_to": "none",
            "logging_strategy": "no",
            "log_level": "error",  # It would warn of the tied weights in each checkpoint.
            "disable_tqdm": True,
            # `EarlyStopping` asks for the checkpoints.
            "save_steps": self.config.steps * self.config.reuse,
            "save_total_limit": 2,
        }


class _TrainerMixin:
    """Makes a TRL trainer train the policy quietly. It must come first among the bases."""

    def __init__(self: Any, setup: TrainerSetup, arguments: Any, rows: int, **extras: Any) -> None:
        self.policy = setup.policy
        arguments._n_gpu = min(arguments.n_gpu, 1)  # It would copy the model to every GPU.
        tokenizer = copy.deepcopy(setup.policy.context.model.tokenizer.inner)
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.convert_ids_to_tokens(0)
        super().__init__(  # type: ignore[call-arg]
            setup.policy.module_for_trainer(),
            args=arguments,
            processing_class=tokenizer,
            train_dataset=Dataset.from_dict({"prompt": list(map(str, range(rows)))}),
            **extras,
        )
        self.model.forward = setup.policy.forward
        self.remove_callback(PrinterCallback)

    def _send_telemetry(self) -> None:
        """Send nothing."""

    def create_model_card(self, *_: object, **__: object) -> None:
        """Write no model card, since checkpoints need none."""

    def _save_checkpoint(self: Any, *arguments: object, **options: object) -> None:
        with writing_in(self.args.output_dir):
            super()._save_checkpoint(*arguments, **options)  # type: ignore[misc]

    def _prepare_dataset(self, dataset: Dataset, *_: object, **__: object) -> Dataset:
        return dataset


class _OfflineMixin(_TrainerMixin):
    """Turns a row into texts only when its turn comes, since μ may change until then."""

    def __init__(self, setup: TrainerSetup, kind: Any, examples: RowTexts, **options: Any) -> None:
        self.examples, width = examples, len(examples(0))
        at_once, passes = setup.sizes(width)
        arguments = kind(**setup.arguments(width), max_length=None, **options)
        rows = setup.config.steps * at_once * passes
        super().__init__(setup, arguments, rows, data_collator=identity)

    def _prepare_inputs(self, inputs: Any) -> Batch:
        batch = self.batch([int(row["prompt"]) for row in inputs])
        return {name: tensor.to(self.policy.device) for name, tensor in batch.items()}

    def batch(self, numbers: Sequence[int]) -> Batch:
        return self.padded([each for number in numbers for each in self.examples(number)])

    def padded(self, examples: Sequence[TrainingExample]) -> Batch:
        pairs = [self.policy.tokens(*example) for example in examples]
        ids = [torch.tensor(before + own) for before, own in pairs]
        labels = [torch.tensor([IGNORED] * len(before) + own) for before, own in pairs]
        return {
            "input_ids": pad(ids),
            "attention_mask": pad(list(map(torch.ones_like, ids))),
            "labels": pad(labels, IGNORED),
        }


class LikelihoodTrainer(_OfflineMixin, SFTTrainer):
    """Maximises the likelihood of its texts, for `distill` and `finetune`."""

    def __init__(self, setup: TrainerSetup, examples: RowTexts) -> None:
        super().__init__(setup, SFTConfig, examples)

    def compute_loss(self, model: Any, inputs: Batch, *_: object, **__: object) -> Tensor:
        """Average over texts. TRL's mean over tokens would favour the passes of short texts."""
        loss: Tensor = -model(**inputs).log_probs.sum(1).mean()
        return loss


class RiskTrainer(_OfflineMixin, SFTTrainer):
    """Lowers the expected energy under the model's own distribution over a prompt's candidates."""

    def __init__(self, setup: TrainerSetup, candidates: Candidates) -> None:
        self.candidates = candidates
        super().__init__(setup, SFTConfig, candidates.group)

    def batch(self, numbers: Sequence[int]) -> Batch:
        rewards = [torch.tensor(self.candidates.rewards(n), dtype=torch.float32) for n in numbers]
        return {**super().batch(numbers), "rewards": torch.stack(rewards)}

    def compute_loss(self, model: Any, inputs: Batch, *_: object, **__: object) -> Tensor:
        rewards = inputs["rewards"]
        logprobs = model(**inputs).log_probs.sum(1).view_as(rewards)
        loss: Tensor = -((_SHARPNESS * logprobs).softmax(1) * rewards).sum(1).mean() / _SHARPNESS
        return loss


class PreferenceTrainer(_OfflineMixin, DPOTrainer):
    """Runs DPO. The run's backend scores the pairs, so the base model is not loaded again."""

    def __init__(self, setup: TrainerSetup, pairs: RowTexts) -> None:
        super().__init__(setup, DPOConfig, pairs, precompute_ref_log_probs=True)

    def _precompute_ref_logps(self, dataset: Dataset, *_: object, **__: object) -> Dataset:
        return dataset

    def batch(self, numbers: Sequence[int]) -> Batch:
        winners, losers = zip(*map(self.examples, numbers), strict=True)
        prompts, texts = zip(*winners, *losers, strict=True)
        context, batch = self.policy.context, self.padded([*winners, *losers])
        scored = context.backend.score(prompts, texts, context.request, [context.request])
        base = torch.tensor([each.under[0] for each in scored]).chunk(2)
        batch["completion_mask"] = (batch.pop("labels") != IGNORED).long()
        return {**batch, "ref_chosen_logps": base[0], "ref_rejected_logps": base[1]}


class ReinforceTrainer(_TrainerMixin, RLOOTrainer):
    """Runs RLOO. The KL penalty is in the reward, since entropy needs the base's pass anyway."""

    def __init__(self, setup: TrainerSetup, reward: Reward) -> None:
        self.reward, config = reward, setup.config
        self.rewards: list[float] = []
        arguments = RLOOConfig(
            **setup.arguments(1), beta=0.0, num_generations=GROUP_SIZE, num_iterations=config.reuse
        )
        rows = config.steps * config.batch_size // GROUP_SIZE
        super().__init__(setup, arguments, rows, reward_funcs=lambda **_: self.rewards)

    def _generate(self, prompts: list[Any]) -> tuple[list[Any], list[Any], list[str]]:
        own = [self.reward.prompt(int(number), "policy") for number in prompts]
        drawn, dual = self.policy.sample(own[::GROUP_SIZE], GROUP_SIZE), self.reward.dual
        texts = list(map(Text.drawn, own, drawn, strict=True))
        features = self.reward.features(texts)
        penalties = [each.log_ratio or 0.0 for each in drawn]
        # The rewards come first, so that no text's reward depends on itself through μ.
        self.rewards = (dual.rewards(features) - np.array(penalties)).tolist()
        dual.observe(features)
        # A text that has lost some stray reasoning has lost its tokens with it.
        pairs = (self.policy.tokens(t.prompt, t.token_ids or t.continuation) for t in texts)
        before, ids = map(list, zip(*pairs, strict=True))
        return before, ids, [text.continuation for text in texts]
