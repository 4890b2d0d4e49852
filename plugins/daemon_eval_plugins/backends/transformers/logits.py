"""A model's logits become the distribution that a request draws from."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from daemon_eval import Request, Step, Tokenizer
from daemon_eval_plugins.backends.transformers import penalties
from daemon_eval_plugins.backends.transformers.truncations import (
    BY_PROBABILITY,
    BY_SCORE,
    without_top_choices,
)

_SEEN_PENALTIES = {"repetition_penalty", "presence_penalty", "frequency_penalty"}
_HISTORY_RULES = {*_SEEN_PENALTIES, "no_repeat_ngram", "dry", "processors"}
_ROOM_FOR_TIES = 64  # Ties with the k-th token stay, as in transformers, up to this many.


class LogitsPipeline:
    """A request's changes to the logits. Call `adjust`, `process`, and `probabilities` or `logits`.

    Nothing here reads a tensor's values on the host, so a GPU never has to wait. Only DRY needs
    the tokenizer.
    """

    def __init__(
        self,
        request: Request,
        eos_ids: Sequence[int],
        device: torch.device,
        prompts: Sequence[str],
        tokenizer: Tokenizer | None = None,
    ) -> None:
        self.request, self.tokenizer = request, tokenizer
        self.history_rules = _HISTORY_RULES.intersection(request.rules)
        self.reads_history = bool(self.history_rules or request.tilt)
        self.later_rules = [rule for rule in request.rules if rule not in _HISTORY_RULES]
        bias = {**request.bias, **dict.fromkeys(() if request.stop_at_eos else eos_ids, -torch.inf)}
        self.biased = torch.tensor(list(bias), dtype=torch.long, device=device)
        self.bias = torch.tensor(list(bias.values()), dtype=torch.float32, device=device)
        self.processors = [make() for make in request.processors]
        self.prompt_bias = None
        if request.prompt_bias:
            self.prompt_bias = torch.as_tensor(request.prompt_bias(prompts)).float().to(device)

    def adjust(
        self,
        logits: Tensor,
        history: Tensor | None,
        prompts: Tensor | int,
        written: Tensor | int = 0,
    ) -> Tensor:
        """Return a copy of the logits with the tilt, the biases and the penalties applied.

        Args:
            logits: The model's logits, with a row for each text.
            history: Each row's token ids so far, with `PADDING` on the left. It may be None
                unless the pipeline `reads_history`.
            prompts: The index of each row's prompt, or one index for all the rows.
            written: How many of those ids follow the prompt, as a column or for all the rows.
        """
        request = self.request
        if request.tilt:
            assert history is not None
            column = torch.as_tensor(written, device=logits.device).expand(len(logits), 1)
            logits = request.tilt(Step(logits, history, column))
        scores = logits.index_add(1, self.biased, self.bias.expand(len(logits), -1))
        if self.prompt_bias is not None:
            # A model may have more logits than its tokenizer has tokens, or fewer.
            width = min(scores.shape[1], self.prompt_bias.shape[1])
            scores[:, :width] += self.prompt_bias[prompts, :width]
        if self.history_rules:
            assert history is not None
            if self.history_rules & _SEEN_PENALTIES:
                penalties.penalize_seen(scores, history, written, request)
            if request.no_repeat_ngram:
                penalties.forbid_repeats(scores, history, request.no_repeat_ngram)
            if request.dry:
                assert self.tokenizer is not None
                penalties.penalize_repeats(scores, history, request, self.tokenizer)
        return scores

    def process(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        """Apply the request's logits processors."""
        for processor in self.processors:
            scores = processor(input_ids, scores)
        return scores

    def logits(self, scores: Tensor, drawn: Tensor | None = None) -> Tensor:
        """Apply the temperature and the truncations. This may overwrite `scores`.

        Args:
            scores: The adjusted logits.
            drawn: The log-probability with which each row drew each of its tokens so far. Only
                Mirostat needs it, and not for the first token.
        """
        return self._apply(self.later_rules, scores, drawn)

    def probabilities(self, scores: Tensor, drawn: Tensor | None = None) -> Tensor:
        """Return the softmax of `logits`, up to a factor for each row."""
        rules = self.later_rules
        if not rules or rules[-1] not in BY_PROBABILITY or "top_k" in rules:
            return self.logits(scores, drawn).softmax(1)
        # The last truncation takes a softmax anyway, and that one serves.
        scores = self._apply(rules[:-1], scores, drawn)
        probabilities = scores.softmax(1)
        return probabilities.mul_(self._kept(rules[-1], scores, probabilities, drawn))

    def _apply(self, rules: Sequence[str], scores: Tensor, drawn: Tensor | None) -> Tensor:
        if not rules:
            return scores
        rule, *rest = rules
        if rule == "temperature":
            scores = _at_temperature(scores, self.request.temperature)
        elif rule == "xtc":
            scores = self._xtc(scores, then_temperature="temperature" in rest)
            rest = [each for each in rest if each != "temperature"]
        elif rule == "top_k" and rest and scores.shape[1] > self._top_k_width:
            # The later rules see only the columns that top-k may keep.
            top = scores.topk(self._top_k_width)
            narrow = self._apply(rules, top.values, drawn)
            return scores.fill_(-torch.inf).scatter_(1, top.indices, narrow)
        elif rule in BY_SCORE:
            scores.masked_fill_(~BY_SCORE[rule](scores, getattr(self.request, rule)), -torch.inf)
        else:
            scores.masked_fill_(~self._kept(rule, scores, scores.softmax(1), drawn), -torch.inf)
        return self._apply(rest, scores, drawn)

    @property
    def _top_k_width(self) -> int:
        return (self.request.top_k or 0) + _ROOM_FOR_TIES

    def _kept(
        self, rule: str, scores: Tensor, probabilities: Tensor, drawn: Tensor | None
    ) -> Tensor:
        value = getattr(self.request, rule)
        if rule == "mirostat":
            value = _mirostat_floor(value, self.request.mirostat_rate, drawn)
        return BY_PROBABILITY[rule](scores, probabilities, value)

    def _xtc(self, scores: Tensor, then_temperature: bool) -> Tensor:
        """Mix the two sides of XTC's coin, so that a draw reports its token's whole probability."""
        request = self.request
        temperature = request.temperature if then_temperature else 1
        cut = without_top_choices(scores, request.xtc_threshold)
        cut, whole = (_at_temperature(each, temperature).log_softmax(1) for each in (cut, scores))
        if request.xtc == 1:
            return cut
        return torch.logaddexp(cut + math.log(request.xtc), whole + math.log1p(-request.xtc))


def _at_temperature(scores: Tensor, temperature: float) -> Tensor:
    if temperature:
        return scores.div_(temperature)
    best = scores.argmax(1, keepdim=True)
    return scores.fill_(-torch.inf).scatter_(1, best, 0.0)


def _mirostat_floor(target: float, rate: float, drawn: Tensor | None) -> Tensor | float:
    """Return the least probability that Mirostat keeps. Its updates add up, so it has no state."""
    if drawn is None:
        return math.exp2(-2 * target)
    excess_surprise = (-drawn / math.log(2) - target).sum(1, keepdim=True)
    return (rate * excess_surprise - 2 * target).exp2()
