"""Forward passes over given texts find their log-probabilities."""

import math
from collections.abc import Iterable, Iterator, Sequence

import torch
from torch import Tensor

from daemon_eval import PADDING, Likelihood, Request, Step, UserError, excerpt
from daemon_eval_plugins.backends.transformers.attention import without_cudnn
from daemon_eval_plugins.backends.transformers.batching import longest_first, pad_rows
from daemon_eval_plugins.backends.transformers.logits import LogitsPipeline
from daemon_eval_plugins.backends.transformers.runner import ModelRunner

_ROWS_PER_STEP = 128


@torch.no_grad()
def score(
    runner: ModelRunner,
    prompts: Sequence[str],
    pairs: Sequence[tuple[list[int], list[int]]],
    request: Request,
    under: Sequence[Request],
) -> list[Likelihood]:
    """Return the likelihood of each text, given the token ids of its context and of itself."""
    likelihoods: dict[int, Likelihood] = {}
    for i, logits in _logits(runner, pairs):
        likelihoods[i] = _likelihood(runner, prompts[i], logits, *pairs[i], request, under)
        if math.isnan(likelihoods[i].logprob):
            raise nan_error(runner, prompts[i])
    return [likelihoods[i] for i in range(len(pairs))]


@torch.no_grad()
def read(
    runner: ModelRunner, pairs: Sequence[tuple[list[int], list[int]]]
) -> Iterator[tuple[int, Step]]:
    """Yield each pair's index with its steps, in parts that are small enough to work on."""
    for i, parts in _logits(runner, pairs):
        (context, ids), first = pairs[i], 0
        sequence = torch.tensor(context + ids, device=runner.device)
        for logits in (rows for part in parts for rows in part.split(_ROWS_PER_STEP)):
            if logits[:, 0].isnan().any():
                raise nan_error(runner, runner.tokenizer.inner.decode(context))
            yield i, _step(logits, sequence, len(context), first)
            first += len(logits)


def _step(logits: Tensor, sequence: Tensor, start: int, first: int) -> Step:
    """Make a row of each place from `first` on, in a text that starts at `start`."""
    end = first + len(logits)
    padded = torch.nn.functional.pad(sequence, (len(logits) - 1, 0), value=PADDING)
    history = padded.unfold(0, start + end - 1, 1)[: len(logits)]
    return Step(logits, history, torch.arange(first, end, device=logits.device)[:, None])


def _logits(
    runner: ModelRunner, pairs: Sequence[tuple[list[int], list[int]]]
) -> Iterator[tuple[int, Iterable[Tensor]]]:
    """Yield each pair's index, and in parts the logits of its text and of the token after it."""
    sequences, limit = [context + ids for context, ids in pairs], runner.model.context_length
    fitting = []
    for i, sequence in enumerate(sequences):
        if limit and len(sequence) > limit:
            yield i, _sliding_windows(runner, sequence, len(pairs[i][0]) - 1, limit)
        else:
            fitting.append(i)
    for indices, ids in padded_batches(runner, [sequences[i] for i in fitting]):
        batch = [fitting[index] for index in indices]
        kept = ids.shape[1] - min(len(pairs[i][0]) for i in batch) + 1
        logits = _last_logits(runner, ids, kept)
        skipped = ids.shape[1] - logits.shape[1]
        for row, i in enumerate(batch):
            text_logits = logits[row, len(pairs[i][0]) - 1 - skipped : len(sequences[i]) - skipped]
            yield i, [text_logits.float()]


@without_cudnn
def _last_logits(runner: ModelRunner, ids: Tensor, count: int) -> Tensor:
    logits: Tensor = runner.module(ids, use_cache=False, logits_to_keep=count).logits
    return logits


def _sliding_windows(
    runner: ModelRunner, sequence: list[int], first: int, size: int
) -> Iterator[Tensor]:
    """Yield the logits from position `first` on, each with at least half a context before it."""
    bos = [runner.tokenizer.inner.bos_token_id]
    # A model that is always given this token first predicts badly without it.
    prefix = bos if sequence[:1] == runner.tokenizer.encode_prompt("a")[:1] == bos else []
    while first < len(sequence):
        end = min(len(sequence), max(size, first + size // 2))
        window = prefix + sequence[end - size + len(prefix) : end]
        ids = torch.tensor([window], device=runner.device)
        logits = _last_logits(runner, ids, end - first)
        yield logits[0, first - end :].float()
        first = end


def _likelihood(
    runner: ModelRunner,
    prompt: str,
    parts: Iterable[Tensor],
    context: list[int],
    ids: list[int],
    request: Request,
    under: Sequence[Request],
) -> Likelihood:
    """Sum the text's log-probability under the model, and under each request of `under`."""
    start, eos_ids = len(context), list(runner.model.eos_ids)
    sequence = torch.tensor(context + ids, device=runner.device)
    ended = request.stop_at_eos and len(ids) < request.max_new_tokens and bool(eos_ids)
    proposals = [_Proposal(runner, each, prompt, sequence, start) for each in under]
    total, logprobs, first = 0.0, [0.0] * len(under), 0
    for logits in parts:
        end = first + len(logits)
        targets = sequence[start + first : start + end, None]
        for index, proposal in enumerate(proposals):
            each = proposal.logprobs(logits, first)
            logprob = each.gather(1, targets).double().sum()
            if ended and end > len(ids):
                logprob += each[-1, eos_ids].logsumexp(0)
            logprobs[index] += float(logprob)
        total += float(logits[: len(targets)].log_softmax(1).gather(1, targets).double().sum())
        first = end
    return Likelihood(ids, total, ended, logprobs)


class _Proposal:
    """The distributions that a request would draw from, along one text that starts at `start`."""

    def __init__(
        self, runner: ModelRunner, request: Request, prompt: str, sequence: Tensor, start: int
    ) -> None:
        self.request, self.sequence, self.start = request, sequence, start
        self.pipeline = LogitsPipeline(
            request, runner.model.eos_ids, runner.device, [prompt], runner.tokenizer
        )
        self.drawn = torch.zeros(1, 0, device=runner.device)

    def logprobs(self, logits: Tensor, first: int) -> Tensor:
        """Return the log-probabilities after `first` tokens of the text, and at later places."""
        pipeline, sequence, start = self.pipeline, self.sequence, self.start
        step = _step(logits, sequence, start, first)
        scores = pipeline.adjust(logits, step.history, 0, step.written)
        if pipeline.processors:
            places = enumerate(scores[:, None], start + first)
            scores = torch.cat([pipeline.process(sequence[None, :at], row) for at, row in places])
        if not self.request.mirostat:
            return pipeline.logits(scores).log_softmax(1)
        # Mirostat's limit follows from the probabilities before it, so the places take turns.
        for at, row in enumerate(scores[:, None], start + first):
            row.copy_(pipeline.logits(row, self.drawn).log_softmax(1))
            self.drawn = torch.cat([self.drawn, row[:, sequence[at : at + 1]]], 1)
        return scores


def nan_error(runner: ModelRunner, text: str) -> UserError:
    """Return the error for a pass over this text that overflowed."""
    return UserError(
        f"{runner.model.name} gave NaN after the text {excerpt(text)}. "
        "Try --backend transformers:dtype=float32."
    )


def padded_batches(
    runner: ModelRunner, sequences: Sequence[Sequence[int]]
) -> Iterator[tuple[list[int], Tensor]]:
    """Yield each batch's indices and ids, padded on the right, where no causal model looks."""
    for batch in longest_first(list(map(len, sequences)), runner.tokens_per_pass):
        yield batch, pad_rows([sequences[i] for i in batch], runner.device, "right")[0]
