"""Contrastive search (Su et al. 2022)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from annotated_types import Ge, Le

from daemon_eval import (
    Ability,
    Context,
    Continuation,
    Decoder,
    Prompt,
    Register,
    SelfContained,
    hookimpl,
)


@dataclass
class ContrastiveSearch(SelfContained, Decoder):
    """Takes a likely token that is unlike the text so far (Su et al. 2022).

    Attributes:
        k: The number of likeliest tokens that are compared.
        alpha: The weight of the penalty on likeness. The token's probability has the rest.
    """

    k: Annotated[int, Ge(1)] = 5
    alpha: Annotated[float, Ge(0), Le(1)] = 0.6
    is_random = False

    @property
    def width(self) -> int:
        return self.k

    def needs(self, context: Context) -> set[Ability]:
        return {"start", "states"}

    def generate(self, prompts: Sequence[Prompt], context: Context) -> list[Continuation]:
        import torch
        from torch.nn.functional import normalize, pad

        search, steps = context.search(prompts, states=True), context.request.max_new_tokens
        past = pad(normalize(search.states, dim=2), (0, 0, 0, steps))  # [prompts, tokens, hidden]
        length = past.shape[1] - steps
        # The prompt's last state stands in for its padding, where it changes no maximum.
        past = torch.where(past.any(2, keepdim=True), past, past[:, length - 1, None])
        k = min(self.k, search.raw_logits.shape[1])
        eos = torch.tensor(context.model.eos_ids, device=past.device)
        winners = torch.arange(len(prompts), device=past.device)
        found: dict[int, Continuation] = {}
        for step in range(steps):
            logprobs = search.logprobs[winners]
            # The tokens are sorted, so that a tie goes the way that it does in greedy decoding.
            tokens = logprobs.topk(k).indices.sort(1).values
            probabilities = logprobs.gather(1, tokens).exp()
            search.select(winners.repeat_interleave(k))
            search.step(tokens.flatten())
            states = normalize(search.states, dim=2).view(len(winners), k, -1)
            likeness = (states @ past[:, : length + step].mT).amax(2)
            scores = (1 - self.alpha) * probabilities - self.alpha * likeness
            best = scores.masked_fill(probabilities == 0, -torch.inf).argmax(1)
            order = torch.arange(len(winners), device=past.device)
            past[:, length + step], winners = states[order, best], k * order + best
            done = torch.isin(tokens[order, best], eos) | (step == steps - 1)
            for row in winners[done].tolist():
                prompt = search.prompt_of_row[row]
                found[prompt] = search.continuation(prompt, search.tokens[row])
            if done.all():
                break
            if done.any():
                past, winners = past[~done], winners[~done]
        return [found[prompt] for prompt in range(len(prompts))]


@hookimpl
def register_decoders(register: Register) -> None:
    register("contrastive-search", ContrastiveSearch)
