"""A model's logits become the distribution that a request draws from."""

from collections.abc import Sequence

import torch
from torch import Tensor

from daemon_eval import Request

_MASS_SCALE = 2**40


class LogitsPipeline:
    """A request's biases, logits processors, temperature and truncation, in that order."""

    def __init__(
        self, request: Request, eos_ids: Sequence[int], device: torch.device, prompts: Sequence[str]
    ) -> None:
        self.request = request
        bias = {**request.bias, **dict.fromkeys(() if request.stop_at_eos else eos_ids, -torch.inf)}
        self.biased = torch.tensor(list(bias), dtype=torch.long, device=device)
        self.bias = torch.tensor(list(bias.values()), dtype=torch.float32, device=device)
        self.processors = [make() for make in request.processors]
        self.prompt_bias = None
        if request.prompt_bias:
            self.prompt_bias = torch.as_tensor(request.prompt_bias(prompts)).float().to(device)

    def adjust(self, logits: Tensor, history: Tensor | None, prompts: Tensor | int) -> Tensor:
        """Return a copy of the logits with the biases and the processors applied.

        Args:
            logits: The model's logits, with a row for each text.
            history: Each row's token ids so far, which only processors need.
            prompts: The index of each row's prompt, or one index for all the rows.
        """
        scores = logits.index_add(1, self.biased, self.bias.expand(len(logits), -1))
        if self.prompt_bias is not None:
            # A model may have more logits than its tokenizer has tokens, or fewer.
            width = min(scores.shape[1], self.prompt_bias.shape[1])
            scores[:, :width] += self.prompt_bias[prompts, :width]
        if history is not None:
            for processor in self.processors:
                scores = processor(history, scores)
        return scores

    def probabilities(self, scores: Tensor) -> Tensor:
        """Apply temperature and truncation, without normalising. This may overwrite `scores`."""
        request = self.request
        if request.temperature == 0:
            return torch.zeros_like(scores).scatter_(1, scores.argmax(1, keepdim=True), 1.0)
        if request.temperature != 1:
            scores = scores.div_(request.temperature)
        if request.top_k is not None and request.top_k < scores.shape[1]:
            scores.masked_fill_(scores < scores.topk(request.top_k).values[:, -1:], -torch.inf)
        probabilities = scores.softmax(1)
        if request.top_p is not None and request.top_p < 1:
            rank = scores.amax(1, keepdim=True) - scores
            probabilities *= _within_mass(rank, probabilities, request.top_p)
        if request.typical_p is not None and request.typical_p < 1:
            if request.top_p is not None:
                probabilities /= probabilities.sum(1, keepdim=True)
            mean_score = (probabilities * scores).nansum(1, keepdim=True)
            # A token's surprisal less the entropy is its score's distance from the mean score.
            rank = (scores - mean_score).abs_()
            probabilities *= _within_mass(rank, probabilities, request.typical_p)
        if request.min_p:
            _drop_below(probabilities, request.min_p * probabilities.amax(1, keepdim=True))
        if request.epsilon:
            _drop_below(probabilities, request.epsilon * probabilities.sum(1, keepdim=True))
        if request.eta:
            probabilities /= probabilities.sum(1, keepdim=True)
            entropy = -(probabilities * probabilities.log()).nansum(1, keepdim=True)
            _drop_below(probabilities, (request.eta**0.5 * (-entropy).exp()).clamp(max=request.eta))
        return probabilities


def _drop_below(probabilities: Tensor, floor: Tensor) -> None:
    """Zero the probabilities below `floor`, but always keep the likeliest token."""
    probabilities *= probabilities >= floor.minimum(probabilities.amax(1, keepdim=True))


def _within_mass(rank: Tensor, probabilities: Tensor, mass: float) -> Tensor:
    """Mark the tokens of lowest rank, up to the one that reaches `mass`, and its ties."""
    # This is a radix select, since a sort costs more than the model's step. Non-negative floats
    # order as their bits do, and integer masses sum alike in any order.
    bits = rank.view(torch.int32)
    masses = (probabilities * _MASS_SCALE).long()
    wanted = (masses.sum(1, keepdim=True).double() * mass).long().clamp_(min=1)
    threshold = torch.zeros_like(bits[:, :1])
    for shift in (20, 10, 0):
        # The first bin gathers all that lies below the part of the threshold found so far.
        digits = (bits - threshold).bitwise_right_shift_(shift).clamp_(0, 2048)
        bins = masses.new_zeros(len(bits), 2049).scatter_add_(1, digits.long(), masses)
        threshold += (bins.cumsum(1) < wanted).sum(1, keepdim=True).int() << shift
    return bits <= threshold
