"""The sampling loop."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from daemon_eval import Continuation, Prompt, Request, UserError, excerpt
from daemon_eval_plugins.backends.transformers.draw import draw
from daemon_eval_plugins.backends.transformers.network import Network
from daemon_eval_plugins.backends.transformers.rules import Rules
from daemon_eval_plugins.backends.transformers.steppers import padded

_ROWS_IN_CPU_CACHE = 16
_STEPS_PER_PASS = 32  # a nearly empty step takes about this share of a full pass
_STEPS_PER_LOOK = 8  # looking for finished rows makes a GPU wait for the host
_LIVE_SHARE_TO_SHRINK = 0.8  # dropping finished rows copies the cache, so it waits for several


@torch.no_grad()
def sample(
    network: Network,
    prompts: Sequence[Prompt],
    prompt_ids: Sequence[Sequence[int]],
    request: Request,
    most_rows: int,
) -> list[list[Continuation]]:
    drawn: list[list[Continuation]] = [[] for _ in prompts]
    # As much as a further batch's steps would cost. Processors would take any for text.
    padding = request.max_new_tokens * network.tokens_per_pass // _STEPS_PER_PASS
    padding *= not request.processors
    for first in range(0, request.count, most_rows):
        candidates = range(first, min(first + most_rows, request.count))
        for batch in _batches(prompt_ids, most_rows // len(candidates), padding):
            loop = _Loop(
                network, [prompts[i] for i in batch], [prompt_ids[i] for i in batch], request
            )
            for row, continuation in enumerate(loop.run(candidates)):
                drawn[batch[row // len(candidates)]].append(continuation)
    return drawn


def _batches(prompt_ids: Sequence[Sequence[int]], size: int, most_padding: int) -> list[list[int]]:
    """Prompts of like length go together."""
    batches: list[list[int]] = []
    tokens = 0
    for index in sorted(range(len(prompt_ids)), key=lambda i: len(prompt_ids[i])):
        length, last = len(prompt_ids[index]), len(batches[-1]) if batches else size
        if last == size or last * length - tokens > most_padding:
            batches.append([])
            tokens = 0
        batches[-1].append(index)
        tokens += length
    return batches


class _Loop:
    def __init__(
        self,
        network: Network,
        prompts: Sequence[Prompt],
        prompt_ids: Sequence[Sequence[int]],
        request: Request,
    ) -> None:
        self.network, self.prompts, self.prompt_ids = network, prompts, prompt_ids
        self.request, self.eos_ids = request, network.model.eos_ids
        self.rules = Rules(request, self.eos_ids, network.device, [p.text for p in prompts])

    def run(self, candidates: range) -> list[Continuation]:
        request, device, count = self.request, self.network.device, len(candidates)
        steps = request.max_new_tokens
        streams = [request.stream(p, candidate) for p in self.prompts for candidate in candidates]
        stream_of_row = torch.tensor(streams, device=device)
        context = padded(self.prompt_ids, device, "left")[0].repeat_interleave(count, 0)
        tokens = torch.zeros(len(streams), steps, dtype=torch.long, device=device)
        logprobs = torch.zeros(len(streams), steps, 2, device=device)  # the model's, the proposal's
        lengths = torch.full((len(streams),), steps, device=device)
        rows = torch.arange(len(streams), device=device)  # those still in the batch
        eos = torch.tensor(self.eos_ids, dtype=torch.long, device=device)
        stepper = self.network.start(self.prompt_ids, count, steps)
        may_end = request.stop_at_eos or bool(request.stops)
        runs_ahead = device.type == "cuda" and not (request.stops or request.processors)

        for step, position in enumerate(torch.arange(steps, device=device)):
            history = None
            if request.processors:
                history = torch.cat([context[rows], tokens[rows, :step]], 1)
            given = stepper.logits
            if request.sentence_end:
                sentences = self.network.sentences
                ended = sentences.ended(tokens[rows, max(0, step - 2) : step])[:, -1]
                given = sentences.with_eos_bias(given, ended, request.sentence_end)
            chosen, logprobs[rows, step] = self._choose(
                stepper.logits, given, history, rows // count, stream_of_row[rows], position
            )
            tokens[rows, step] = chosen
            if step == steps - 1:
                break
            if may_end:
                ended = torch.isin(chosen, eos) | self._met_stop(tokens[rows, : step + 1])
                lengths[rows] = torch.where(ended, step + 1, steps).minimum(lengths[rows])
            if may_end and (not runs_ahead or (step + 1) % _STEPS_PER_LOOK == 0):
                live = (lengths[rows] == steps).nonzero()[:, 0]
                if len(live) == 0:
                    break
                # A processor may keep state by row, so its rows stay where they are.
                if len(live) <= _LIVE_SHARE_TO_SHRINK * len(rows) and not request.processors:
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
        given: Tensor,
        history: Tensor | None,
        prompts: Tensor,
        streams: Tensor,
        step: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """`logits` are the model's own, and the rules start from those `given`."""
        whole = None if history is None else self.rules.adjust(given, history, prompts)
        size = _ROWS_IN_CPU_CACHE if logits.is_cpu else len(logits)
        tokens, logprobs = [], []
        for first in range(0, len(logits), size):
            part = slice(first, first + size)
            scores = (
                self.rules.adjust(given[part], None, prompts[part])
                if whole is None
                else whole[part]
            )
            chosen, proposal = draw(self.rules.probabilities(scores), streams[part], step)
            own = logits[part].log_softmax(1).gather(1, chosen[:, None])[:, 0]
            tokens.append(chosen)
            logprobs.append(torch.stack([own, proposal], 1))
        return torch.cat(tokens), torch.cat(logprobs)

    def _met_stop(self, tokens: Tensor) -> Tensor:
        stops = self.request.stops
        if not stops:
            return torch.zeros(len(tokens), dtype=torch.bool, device=tokens.device)
        # A token is at least a byte, and one more keeps a leading space.
        reach = max(len(stop.encode()) for stop in stops) + 1
        tails = self.network.tokenizer.inner.batch_decode(tokens[:, -reach:].tolist())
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
        text = self.network.tokenizer.decode(kept, after=self.prompt_ids[prompt])
        cut = self.request.before_stop(text)
        if cut != text:  # the tokens no longer spell the text
            return Continuation(cut, generated_tokens=len(ids))
        return Continuation(text, kept, logprob, proposal, len(ids))
