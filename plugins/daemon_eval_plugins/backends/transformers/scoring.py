"""Reading given texts: their log-probabilities, and their final states."""

import math
from collections.abc import Iterator, Sequence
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
    model = network.model
    pairs = [
        network.tokenizer.encode_pair(prompt, text, request)
        for prompt, text in zip(prompts, texts, strict=True)
    ]
    sequences = [context + ids for context, ids in pairs]
    for prompt, sequence in zip(prompts, sequences, strict=True):
        if len(sequence) > (model.context_length or math.inf):
            raise UserError(
                f"{model.name} has a context of {model.context_length} tokens, but the text that "
                f"starts {excerpt(prompt)} takes {len(sequence)}. Lower --max-new-tokens."
            )
    found: dict[int, Likelihood] = {}
    for batch, ids in _batches(network, sequences):
        kept = ids.shape[1] - min(len(pairs[i][0]) for i in batch) + 1
        logits = network.module(ids, use_cache=False, logits_to_keep=kept).logits
        skipped = ids.shape[1] - logits.shape[1]
        for row, i in enumerate(batch):
            own = logits[row, len(pairs[i][0]) - 1 - skipped : len(sequences[i]) - skipped].float()
            whole = ids[row, : len(sequences[i])]
            found[i] = _likelihood(network, prompts[i], own, whole, request, under)
            if math.isnan(found[i].logprob):
                raise _gave_nan(network, prompts[i])
    return [found[i] for i in range(len(pairs))]


def _likelihood(
    network: Network,
    prompt: str,
    logits: Tensor,
    sequence: Tensor,
    request: Request,
    under: Sequence[Request],
) -> Likelihood:
    """`logits` predict each token of the text, and the one after it."""
    length, eos_ids = len(logits) - 1, list(network.model.eos_ids)
    start = len(sequence) - length
    targets = sequence[start:, None]
    ended = request.stop_at_eos and length < request.max_new_tokens and bool(eos_ids)
    logprobs = []
    for each in under:
        rules = Rules(each, eos_ids, network.device, [prompt])
        given = logits
        if each.sentence_end:
            sentences = network.sentences
            given = sentences.hurried(logits, sentences.ended(sequence[start:]), each.sentence_end)
        if each.processors:
            steps = range(length + 1)
            scores = torch.cat(
                [rules.adjust(given[t, None], sequence[None, : start + t], 0) for t in steps]
            )
        else:
            scores = rules.adjust(given, None, 0)
        probabilities = rules.probabilities(scores)
        totals = probabilities.sum(1)
        logprob = (probabilities[:-1].gather(1, targets)[:, 0] / totals[:-1]).log().double().sum()
        if ended:
            logprob += (probabilities[-1, eos_ids].sum() / totals[-1]).log()
        logprobs.append(float(logprob))
    own = logits[:-1].log_softmax(1).gather(1, targets).double().sum()
    return Likelihood(targets[:, 0].tolist(), float(own), ended, logprobs)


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
