"""Forward passes over given texts find their log-probabilities."""

import math
from collections.abc import Iterable, Iterator, Sequence

import torch
from torch import Tensor

from daemon_eval import Likelihood, Request, UserError, excerpt
from daemon_eval_plugins.backends.transformers.attention import without_cudnn
from daemon_eval_plugins.backends.transformers.batching import longest_first, pad_rows
from daemon_eval_plugins.backends.transformers.logits import LogitsPipeline
from daemon_eval_plugins.backends.transformers.runner import ModelRunner


@torch.no_grad()
@without_cudnn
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
        logits = runner.module(ids, use_cache=False, logits_to_keep=kept).logits
        skipped = ids.shape[1] - logits.shape[1]
        for row, i in enumerate(batch):
            text_logits = logits[row, len(pairs[i][0]) - 1 - skipped : len(sequences[i]) - skipped]
            yield i, [text_logits.float()]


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
        logits = runner.module(ids, use_cache=False, logits_to_keep=end - first).logits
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
    pipelines = [LogitsPipeline(sampling, eos_ids, runner.device, [prompt]) for sampling in under]
    total, logprobs, first = 0.0, [0.0] * len(under), 0
    for logits in parts:
        end = first + len(logits)
        targets = sequence[start + first : start + end, None]
        for index, (sampling, pipeline) in enumerate(zip(under, pipelines, strict=True)):
            biased = logits
            if sampling.sentence_end:
                finished = runner.sentence_ends.ended(sequence[start:])[first:end]
                biased = runner.sentence_ends.with_eos_bias(logits, finished, sampling.sentence_end)
            if sampling.processors:
                histories = (sequence[None, : start + t] for t in range(first, end))
                rows = zip(biased[:, None], histories, strict=True)
                scores = torch.cat([pipeline.adjust(row, history, 0) for row, history in rows])
            else:
                scores = pipeline.adjust(biased, None, 0)
            probabilities = pipeline.probabilities(scores)
            totals = probabilities.sum(1)
            drawn = probabilities.gather(1, targets)[:, 0] / totals[: len(targets)]
            logprob = drawn.log().double().sum()
            if ended and end > len(ids):
                logprob += (probabilities[-1, eos_ids].sum() / totals[-1]).log()
            logprobs[index] += float(logprob)
        total += float(logits[: len(targets)].log_softmax(1).gather(1, targets).double().sum())
        first = end
    return Likelihood(ids, total, ended, logprobs)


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
