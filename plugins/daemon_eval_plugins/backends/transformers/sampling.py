"""The sampling loop draws a token for every row, and drops the rows that have finished."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from daemon_eval import PADDING, Continuation, Prompt, Request, UserError, excerpt
from daemon_eval_plugins.backends.transformers.batching import pad_rows, shortest_first
from daemon_eval_plugins.backends.transformers.draw import draw
from daemon_eval_plugins.backends.transformers.logits import LogitsPipeline
from daemon_eval_plugins.backends.transformers.processor_groups import ProcessorGroups
from daemon_eval_plugins.backends.transformers.runner import ModelRunner

# This many logits fit in a CPU's cache. A tilt takes more at once, since it reads large tables.
_LOGITS_AT_ONCE, _TILTED_LOGITS_AT_ONCE = 2**20, 2**22
_STEPS_PER_CHECK = 8  # Checking for finished rows makes a GPU wait for the host.
_LIVE_SHARE_TO_SHRINK = 0.8  # Dropping rows copies the cache, so several go at once.


@torch.no_grad()
def sample(
    runner: ModelRunner,
    prompts: Sequence[Prompt],
    prompt_ids: Sequence[Sequence[int]],
    request: Request,
    max_rows: int,
) -> list[list[Continuation]]:
    """Draw `request.count` continuations of each prompt, at most `max_rows` at a time."""
    drawn: list[list[Continuation]] = [[] for _ in prompts]
    lengths, padding = list(map(len, prompt_ids)), runner.most_padding(request.max_new_tokens)
    for first in range(0, request.count, max_rows):
        candidates = range(first, min(first + max_rows, request.count))
        for batch in shortest_first(lengths, max_rows // len(candidates), padding):
            loop = _SamplingLoop(
                runner, [prompts[i] for i in batch], [prompt_ids[i] for i in batch], request
            )
            for row, continuation in enumerate(loop.run(candidates)):
                drawn[batch[row // len(candidates)]].append(continuation)
    return drawn


class _SamplingLoop:
    """The sampling of one batch of prompts."""

    def __init__(
        self,
        runner: ModelRunner,
        prompts: Sequence[Prompt],
        prompt_ids: Sequence[Sequence[int]],
        request: Request,
    ) -> None:
        self.runner, self.prompts, self.prompt_ids = runner, prompts, prompt_ids
        self.request, self.eos_ids = request, runner.model.eos_ids
        texts, plain = [prompt.text for prompt in prompts], replace(request, processors=())
        self.pipeline = LogitsPipeline(plain, self.eos_ids, runner.device, texts, runner.tokenizer)
        self.processors = ProcessorGroups(request.processors, prompt_ids, runner.device)

    def run(self, candidates: range) -> list[Continuation]:
        """Draw these candidates of every prompt, and return them prompt by prompt."""
        request, device, count = self.request, self.runner.device, len(candidates)
        steps = request.max_new_tokens
        streams = [request.stream(p, candidate) for p in self.prompts for candidate in candidates]
        stream_of_row = torch.tensor(streams, device=device)
        padded, is_real = pad_rows(self.prompt_ids, device, "left")
        context = padded.masked_fill(~is_real, PADDING).repeat_interleave(count, 0)
        tokens = torch.zeros(len(streams), steps, dtype=torch.long, device=device)
        # The last axis holds the model's log-probability, and then the proposal's.
        logprobs = torch.zeros(len(streams), steps, 2, device=device)
        lengths = torch.full((len(streams),), steps, device=device)
        rows = torch.arange(len(streams), device=device)  # These rows are still in the batch.
        eos = torch.tensor(self.eos_ids, dtype=torch.long, device=device)
        stepper = self.runner.start(self.prompt_ids, count, steps)
        may_end = request.stop_at_eos or bool(request.stops)
        runs_ahead = device.type == "cuda" and not (request.stops or request.processors)

        for step, position in enumerate(torch.arange(steps, device=device)):
            history = None
            if self.pipeline.reads_history or request.processors:
                history = torch.cat([context[rows], tokens[rows, :step]], 1)
            so_far = logprobs[rows, :step, 1] if request.mirostat else None
            chosen, logprobs[rows, step] = self._choose(
                stepper.logits, history, so_far, rows // count, stream_of_row[rows], position
            )
            tokens[rows, step] = chosen
            if step == steps - 1:
                break
            if may_end:
                ended = torch.isin(chosen, eos) | self._has_stop_string(tokens[rows, : step + 1])
                lengths[rows] = torch.where(ended, step + 1, steps).minimum(lengths[rows])
            if may_end and (not runs_ahead or (step + 1) % _STEPS_PER_CHECK == 0):
                live = self.processors.needed(rows // count, lengths[rows] == steps).nonzero()[:, 0]
                if len(live) == 0:
                    break
                if len(live) <= _LIVE_SHARE_TO_SHRINK * len(rows):
                    stepper.select(live)
                    rows, chosen = rows[live], chosen[live]
            stepper.step(chosen)

        drawn = zip(tokens.tolist(), logprobs.cpu().double().numpy(), lengths.tolist(), strict=True)
        return [
            self._continuation(row // count, ids[:length], values[:length])
            for row, (ids, values, length) in enumerate(drawn)
        ]

    def _choose(
        self,
        logits: Tensor,
        history: Tensor | None,
        drawn: Tensor | None,
        prompts: Tensor,
        streams: Tensor,
        step: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """Draw each row's token, and return it with its model and proposal log-probability."""
        pipeline, processed = self.pipeline, None
        if history is not None and self.request.processors:
            adjusted = pipeline.adjust(logits, history, prompts, step)
            processed = self.processors.process(history, adjusted, prompts)
        most = _TILTED_LOGITS_AT_ONCE if self.request.tilt else _LOGITS_AT_ONCE
        size = math.ceil(most / logits.shape[1]) if logits.is_cpu else len(logits)
        tokens, logprobs = [], []
        for first in range(0, len(logits), size):
            part = slice(first, first + size)
            scores = (
                pipeline.adjust(logits[part], _rows(history, part), prompts[part], step)
                if processed is None
                else processed[part]
            )
            probabilities = pipeline.probabilities(scores, _rows(drawn, part))
            chosen, proposal = draw(probabilities, streams[part], step)
            logprob = logits[part].log_softmax(1).gather(1, chosen[:, None])[:, 0]
            tokens.append(chosen)
            logprobs.append(torch.stack([logprob, proposal], 1))
        return torch.cat(tokens), torch.cat(logprobs)

    def _has_stop_string(self, tokens: Tensor) -> Tensor:
        stops = self.request.stops
        if not stops:
            return torch.zeros(len(tokens), dtype=torch.bool, device=tokens.device)
        # A token is at least a byte, and one more keeps a leading space.
        tail_length = max(len(stop.encode()) for stop in stops) + 1
        tails = self.runner.tokenizer.inner.batch_decode(tokens[:, -tail_length:].tolist())
        return torch.tensor([any(s in tail for s in stops) for tail in tails], device=tokens.device)

    def _continuation(self, prompt: int, ids: list[int], logprobs: NDArray[Any]) -> Continuation:
        kept = ids[:-1] if ids[-1] in self.eos_ids else ids
        logprob, proposal = float(logprobs[: len(kept), 0].sum()), float(logprobs[:, 1].sum())
        if not math.isfinite(logprob + proposal):
            raise UserError(
                f"No token had a valid probability after the prompt "
                f"{excerpt(self.prompts[prompt].text)}. If a logits processor is in use, it must "
                "leave a token with a finite score. Otherwise try --backend "
                "transformers:dtype=float32."
            )
        text = self.runner.tokenizer.decode(kept, after=self.prompt_ids[prompt])
        cut = self.request.before_stop(text)
        if cut != text:  # The tokens no longer spell the text.
            return Continuation(cut, generated_tokens=len(ids))
        return Continuation(text, kept, logprob, proposal, len(ids))


def _rows(tensor: Tensor | None, part: slice) -> Tensor | None:
    return None if tensor is None else tensor[part]
