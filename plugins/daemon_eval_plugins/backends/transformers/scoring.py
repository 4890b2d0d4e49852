"""Reading given texts: their log-probabilities, and their final states."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from daemon_eval import Likelihood, Request, UserError, excerpt
from daemon_eval_plugins.backends.transformers.attention import without_cudnn
from daemon_eval_plugins.backends.transformers.network import Network
from daemon_eval_plugins.backends.transformers.rules import Rules
from daemon_eval_plugins.backends.transformers.steppers import padded


@torch.no_grad()
@without_cudnn
def score(
    network: Network,
    prompts: Sequence[str],
    texts: Sequence[str | Sequence[int]],
    request: Request,
    under: Sequence[Request],
) -> list[Likelihood]:
    pairs = [
        network.tokenizer.encode_pair(prompt, text, request)
        for prompt, text in zip(prompts, texts, strict=True)
    ]
    found: dict[int, Likelihood] = {}
    for i, logits in _logits(network, pairs):
        found[i] = _likelihood(network, prompts[i], logits, *pairs[i], request, under)
        if math.isnan(found[i].logprob):
            raise _gave_nan(network, prompts[i])
    return [found[i] for i in range(len(pairs))]


def _logits(
    network: Network, pairs: Sequence[tuple[list[int], list[int]]]
) -> Iterator[tuple[int, Iterable[Tensor]]]:
    """For each pair by its index, the logits of its text and of the token after it, in parts."""
    sequences, limit = [context + ids for context, ids in pairs], network.model.context_length
    fitting = []
    for i, sequence in enumerate(sequences):
        if limit and len(sequence) > limit:
            yield i, _windows(network, sequence, len(pairs[i][0]) - 1, limit)
        else:
            fitting.append(i)
    for places, ids in _batches(network, [sequences[i] for i in fitting]):
        batch = [fitting[place] for place in places]
        kept = ids.shape[1] - min(len(pairs[i][0]) for i in batch) + 1
        logits = network.module(ids, use_cache=False, logits_to_keep=kept).logits
        skipped = ids.shape[1] - logits.shape[1]
        for row, i in enumerate(batch):
            own = logits[row, len(pairs[i][0]) - 1 - skipped : len(sequences[i]) - skipped]
            yield i, [own.float()]


def _windows(network: Network, sequence: list[int], first: int, size: int) -> Iterator[Tensor]:
    """The logits from place `first` on, each with at least half a context before it."""
    bos = [network.tokenizer.inner.bos_token_id]
    # A model that is always given this token first predicts badly without it.
    lead = bos if sequence[:1] == network.tokenizer.encode_prompt("a")[:1] == bos else []
    while first < len(sequence):
        end = min(len(sequence), max(size, first + size // 2))
        ids = torch.tensor([lead + sequence[end - size + len(lead) : end]], device=network.device)
        logits = network.module(ids, use_cache=False, logits_to_keep=end - first).logits
        yield logits[0, first - end :].float()
        first = end


def _likelihood(
    network: Network,
    prompt: str,
    parts: Iterable[Tensor],
    context: list[int],
    ids: list[int],
    request: Request,
    under: Sequence[Request],
) -> Likelihood:
    """`parts` are the logits that predict each token of the text, and the one after it."""
    start, eos_ids = len(context), list(network.model.eos_ids)
    sequence = torch.tensor(context + ids, device=network.device)
    ended = request.stop_at_eos and len(ids) < request.max_new_tokens and bool(eos_ids)
    all_rules = [Rules(each, eos_ids, network.device, [prompt]) for each in under]
    own, logprobs, first = 0.0, [0.0] * len(under), 0
    for logits in parts:
        end = first + len(logits)
        targets = sequence[start + first : start + end, None]
        for at, (each, rules) in enumerate(zip(under, all_rules, strict=True)):
            given = logits
            if each.sentence_end:
                finished = network.sentences.ended(sequence[start:])[first:end]
                given = network.sentences.with_eos_bias(logits, finished, each.sentence_end)
            if each.processors:
                pasts = (sequence[None, : start + t] for t in range(first, end))
                rows = zip(given[:, None], pasts, strict=True)
                scores = torch.cat([rules.adjust(row, past, 0) for row, past in rows])
            else:
                scores = rules.adjust(given, None, 0)
            probabilities = rules.probabilities(scores)
            totals = probabilities.sum(1)
            drawn = probabilities.gather(1, targets)[:, 0] / totals[: len(targets)]
            logprob = drawn.log().double().sum()
            if ended and end > len(ids):
                logprob += (probabilities[-1, eos_ids].sum() / totals[-1]).log()
            logprobs[at] += float(logprob)
        own += float(logits[: len(targets)].log_softmax(1).gather(1, targets).double().sum())
        first = end
    return Likelihood(ids, own, ended, logprobs)


@torch.no_grad()
@without_cudnn
def last_states(network: Network, texts: Sequence[str], max_tokens: int) -> NDArray[Any]:
    limit = min(max_tokens, network.model.context_length or max_tokens)
    sequences = [network.tokenizer.encode_prompt(text)[:limit] for text in texts]
    found: dict[int, Tensor] = {}
    for batch, ids in _batches(network, sequences):
        states = network.module.base_model(ids, use_cache=False).last_hidden_state
        for row, i in enumerate(batch):
            found[i] = states[row, len(sequences[i]) - 1].clone()
    last = torch.stack([found[i] for i in range(len(texts))]).float().cpu()
    for text, is_finite in zip(texts, last.isfinite().all(1).tolist(), strict=True):
        if not is_finite:
            raise _gave_nan(network, text)
    return last.numpy()


def _gave_nan(network: Network, text: str) -> UserError:
    return UserError(
        f"{network.model.name} gave NaN after the text {excerpt(text)}. "
        "Try --backend transformers:dtype=float32."
    )


def _batches(
    network: Network, sequences: Sequence[Sequence[int]]
) -> Iterator[tuple[list[int], Tensor]]:
    """Longest first, padded on the right, where no causal model can see the padding."""
    order = sorted(range(len(sequences)), key=lambda i: -len(sequences[i]))
    while order:
        size = max(1, network.tokens_per_pass // len(sequences[order[0]]))
        batch, order = order[:size], order[size:]
        yield batch, padded([sequences[i] for i in batch], network.device, "right")[0]
