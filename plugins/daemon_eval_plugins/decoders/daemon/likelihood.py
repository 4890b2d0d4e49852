"""The weights of the token features are fitted by penalised likelihood on the human text."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import torch
from torch import Tensor

from daemon_eval import Context, Example, Step, TokenFeature, Tokens
from daemon_eval_plugins.decoders.daemon.shortlist import shortlist
from daemon_eval_plugins.decoders.daemon.tilt import (
    WeightedFeature,
    blank_step,
    pack,
    unpack,
    unweighted,
)

MOST_TOKENS = 400_000  # Each takes about 5 kB while it is fitted to.
_EPOCHS, _BATCH_SIZE, _FEWEST_UPDATES = 3, 1024, 100
_WHITENED_VALUES, _WHITENING_ROWS, _DAMPING_PLACES = 192, 8192, 20

Pair = tuple[list[int], list[int]]


@dataclass(frozen=True)
class Places:
    """The places of the human texts, each with a `shortlist` that starts with the human's token."""

    ids: Tensor
    log_mass: Tensor
    log_ratios: Tensor
    values: Sequence[Tensor]  # There is one for each feature.

    def loss(self, rows: Tensor, terms: Sequence[WeightedFeature]) -> Tensor:
        """Return the mean negative log-likelihood of the human tokens at these places."""
        tokens, scores = Tokens(self.ids[rows].long(), self.log_ratios[rows]), self.log_mass[rows]
        for term, values in zip(terms, self.values, strict=True):
            added = term.feature.score(values[rows].float(), term.weights, tokens, term.tables)
            scores = scores + added
        return (scores.logsumexp(1) - scores[:, 0]).mean()


def fit_tilt(
    features: Sequence[TokenFeature], examples: Sequence[Example], context: Context, title: str
) -> tuple[dict[str, str], dict[str, tuple[list[int], float]]]:
    """Read the human texts once, and fit the features to them.

    Returns:
        Each feature's packed tables and weights, by its SPEC. Then, by index, the token ids and the
        log-probability of each text that was read.
    """
    tokenizer = context.backend.tokenizer
    assert tokenizer is not None
    pairs = [tokenizer.encode_pair(e.prompt, e.reference, context.request) for e in examples]
    counts = blank_step(context).logits[0]
    ids = torch.tensor([token for pair in pairs for side in pair for token in side])
    counts += ids.bincount(minlength=len(counts))[: len(counts)]
    saved = []
    for feature in features:
        with feature.blamed("to fit its tables"):
            # The weights are fitted to the tables as they will be read back.
            saved.append(unpack(pack(feature.fit_tables(counts, context))))
    terms = [unweighted(*each, context) for each in zip(features, saved, strict=True)]
    totals = accumulate(len(text) for _, text in pairs)
    read = [at for at, total in enumerate(totals) if pairs[at][1] and total <= MOST_TOKENS]
    logprobs: list[float] = []
    if read:
        # The limit is in the run's tokens, which may not be the model's.
        lengths = context.tokenizer.count([examples[at].reference for at in read])
        ended = [length < context.limit for length in lengths]
        places, logprobs = read_places([pairs[at] for at in read], ended, terms, context, title)
        terms = maximise(places, terms)
    packed = {
        term.feature.identity.spec: pack(tables, term.weights)
        for term, tables in zip(terms, saved, strict=True)
    }
    return packed, {str(at): (pairs[at][1], x) for at, x in zip(read, logprobs, strict=True)}


def read_places(
    pairs: Sequence[Pair],
    ended: Sequence[bool],
    terms: Sequence[WeightedFeature],
    context: Context,
    title: str,
) -> tuple[Places, list[float]]:
    """Return the texts' places, and each text's log-probability under the model.

    `ended` tells for each text whether it stopped short of the limit.
    """
    request, eos_ids = context.request, context.model.eos_ids
    random, logprobs = torch.Generator().manual_seed(0), [0.0] * len(pairs)
    columns: dict[int, list[Tensor]] = defaultdict(list)
    with context.progress(title, sum(len(text) + 1 for _, text in pairs)) as advance:
        for at, step in context.backend.read(pairs):
            advance(len(step.logits))
            text, first = pairs[at][1], int(step.written[0])
            taken = step.written.new_tensor(text[first : first + len(step.logits)])[:, None]
            logprobs[at] += float(step.logits[: len(taken)].log_softmax(1).gather(1, taken).sum())
            may_end = request.stop_at_eos and bool(eos_ids)
            if len(taken) < len(step.logits) and may_end and ended[at]:
                end = eos_ids[int(step.logits[-1, eos_ids].argmax())]
                taken = torch.cat([taken, taken.new_tensor([[end]])])
            if len(taken):
                step = Step(*(x[: len(taken)] for x in (step.logits, step.history, step.written)))
                terms = [term.to(taken.device) for term in terms]
                listed = shortlist(step, taken, eos_ids, request.stop_at_eos, random)
                for index, column in enumerate(_columns(step, *listed, terms)):
                    columns[index].append(column.cpu())
    ids, log_mass, log_ratios, *values = (torch.cat(columns.pop(at)) for at in sorted(columns))
    return Places(ids, log_mass, log_ratios, values), logprobs


def _columns(
    step: Step, ids: Tensor, log_mass: Tensor, terms: Sequence[WeightedFeature]
) -> list[Tensor]:
    """Return the fields of `Places` for one step."""
    tokens = Tokens(ids, step.log_ratios.gather(1, ids))
    columns = [ids.int(), log_mass, tokens.log_ratios]
    for term in terms:
        with term.feature.blamed("to give its values"):
            columns.append(term.feature.values(step, tokens, term.tables).half())
        if not columns[-1].sum(dtype=torch.float32).isfinite():
            raise term.feature.fault("must give values between −65,000 and 65,000.")
    return columns


def maximise(places: Places, terms: Sequence[WeightedFeature]) -> list[WeightedFeature]:
    """Run Adam on the penalised likelihood, which is concave, and return the fitted features."""
    count, random = len(places.ids), torch.Generator().manual_seed(0)
    sample = torch.randperm(count, generator=random)[:_WHITENING_ROWS]
    bases = [
        _whitening(values[sample], count)
        if term.feature.is_whitened
        else torch.eye(values.shape[2])
        for term, values in zip(terms, places.values, strict=True)
    ]
    unknowns = [
        torch.zeros(basis.shape[1], term.weights.shape[1], requires_grad=True)
        for term, basis in zip(terms, bases, strict=True)
    ]
    groups = [
        {"params": [x], "lr": term.feature.rate, "weight_decay": 2 * term.feature.ridge / count}
        for term, x in zip(terms, unknowns, strict=True)
    ]
    optimiser = torch.optim.Adam(groups, betas=(0.9, 0.99), fused=True)
    epochs = max(_EPOCHS, math.ceil(_FEWEST_UPDATES / math.ceil(count / _BATCH_SIZE)))
    orders = (torch.randperm(count, generator=random) for _ in range(epochs))
    batches = [x for order in orders for x in order.tensor_split(math.ceil(count / _BATCH_SIZE))]
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, len(batches))

    def weighted() -> list[WeightedFeature]:
        each = zip(terms, bases, unknowns, strict=True)
        return [replace(term, weights=basis @ x) for term, basis, x in each]

    with torch.enable_grad():
        for rows in batches:
            optimiser.zero_grad()
            places.loss(rows, weighted()).backward()
            optimiser.step()
            schedule.step()
    with torch.no_grad():
        return weighted()


def _whitening(values: Tensor, places: int) -> Tensor:
    """Return the matrix that makes values uncorrelated, and drops what hardly varies in them."""
    flat = values.flatten(0, 1).double()
    # A value that little text seldom shows would otherwise be scaled up, and escape the ridge.
    damping = torch.diag(flat.abs().amax(0).square() * _DAMPING_PLACES / places)
    moments, axes = torch.linalg.eigh(flat.T @ flat / len(flat) + damping)
    moments, axes = moments[-_WHITENED_VALUES:], axes[:, -_WHITENED_VALUES:]
    varies = moments > 1e-6 * moments[-1]
    whitening: Tensor = (axes * torch.where(varies, moments.rsqrt(), 0)).float()
    return whitening
