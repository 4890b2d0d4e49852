"""The beam search loop and its two scorers, kept apart because they import torch."""

import math
from dataclasses import dataclass, field

import torch
from torch import Tensor

from daemon_eval import Context, Continuation, Search


@dataclass
class Scorer:
    """Scores each beam's next token by its log-probability."""

    search: Search

    def scores(self) -> Tensor:
        return self.search.logprobs

    def advance(self, rows: Tensor, tokens: Tensor) -> None:
        """Keep these rows, and extend each by its token."""
        self.search.select(rows)
        self.search.step(tokens)


@dataclass
class ContrastScorer(Scorer):
    """Scores each plausible token by its log-probability less the amateur's."""

    amateur: Search
    plausibility: float
    temperature: float

    def scores(self) -> Tensor:
        expert, amateur = self.search.logprobs, self.amateur.raw_logits
        amateur = amateur.to(expert.device)
        # Models with one tokenizer may still pad their output layers to different sizes.
        size = min(expert.shape[1], amateur.shape[1])
        expert, amateur = expert[:, :size], (amateur / self.temperature).log_softmax(1)[:, :size]
        implausible = expert < expert.amax(1, keepdim=True) + math.log(self.plausibility)
        return expert.sub_(amateur).masked_fill_(implausible, -math.inf)

    def advance(self, rows: Tensor, tokens: Tensor) -> None:
        super().advance(rows, tokens)
        Scorer(self.amateur).advance(rows, tokens)


@dataclass
class _Hypotheses:
    """One prompt's best finished texts, each with its score."""

    size: int
    texts: list[tuple[float, list[int]]] = field(default_factory=list)

    def add(self, score: float, tokens: list[int]) -> None:
        self.texts = sorted([*self.texts, (score, tokens)], key=lambda x: -x[0])[: self.size]

    def can_take(self, score: float) -> bool:
        return score > (self.texts[-1][0] if len(self.texts) == self.size else -math.inf)


def beam_search(
    scorer: Scorer, beams: int, length_penalty: float, context: Context
) -> list[Continuation]:
    """Return the best continuation of each of the scorer's prompts."""
    search, steps = scorer.search, context.request.max_new_tokens
    eos = set(context.model.eos_ids if context.request.stop_at_eos else ())
    ended = [_Hypotheses(beams) for _ in search.tokens]
    totals = torch.zeros(len(ended), 1)  # These are the scores so far, as [open prompts, beams].
    for length in range(1, steps + 1):
        running: list[tuple[int, int, float]] = []
        for options in _extensions(scorer.scores(), totals, beams * (1 + len(eos))):
            finished, scale = ended[search.prompt_of_row[options[0][0]]], length**length_penalty
            for row, token, total in options[:beams]:
                if token in eos or length == steps:
                    finished.add(total / scale, [*search.tokens[row], token])
            unfinished = [option for option in options if option[1] not in eos][:beams]
            if unfinished and finished.can_take(unfinished[0][2] / scale):
                # Dead beams fill the gaps, so that every prompt keeps the same number of rows.
                running += unfinished + [(*unfinished[0][:2], -math.inf)] * (
                    beams - len(unfinished)
                )
        if not running or length == steps:
            break
        rows, tokens, totals = map(torch.tensor, zip(*running, strict=True))
        totals = totals.view(-1, beams)
        scorer.advance(rows, tokens)
    return [search.continuation(prompt, own.texts[0][1]) for prompt, own in enumerate(ended)]


def _extensions(scores: Tensor, totals: Tensor, count: int) -> list[list[tuple[int, int, float]]]:
    """Return each prompt's best extensions as (row, token, total), best first."""
    prompts, beams = totals.shape
    own = scores.topk(min(count, scores.shape[1]))
    extended = (totals.view(-1, 1) + own.values.cpu()).view(prompts, -1)
    best = extended.topk(min(count, extended.shape[1]))
    rows = beams * torch.arange(prompts)[:, None] + best.indices // own.indices.shape[1]
    tokens = own.indices.cpu().view(prompts, -1).gather(1, best.indices)
    return [
        [option for option in zip(*columns, strict=True) if option[2] > -math.inf]
        for columns in zip(rows.tolist(), tokens.tolist(), best.values.tolist(), strict=True)
    ]
