"""These plain, slow contrastive decoders are what the fast ones are tested against."""

import inspect
import math

import torch
import transformers


def _step(module, tokens, cache):
    name = "cache" if "cache" in inspect.signature(module.forward).parameters else "past_key_values"
    options = {name: cache, "output_hidden_states": True, "logits_to_keep": 1}
    output = module(torch.tensor(tokens), **options)
    return output.logits[:, -1], output.hidden_states[-1]


def _fresh(module):
    return transformers.DynamicCache(config=module.config)


def _allowed(logits, eos, may_end):
    logprobs = logits.log_softmax(-1)
    if not may_end:
        logprobs[:, eos] = -math.inf
    return logprobs


@torch.no_grad()
def contrastive_search(module, prompt, steps, eos, may_end, k=5, alpha=0.6):
    cache, text = _fresh(module), []
    logits, states = _step(module, [prompt], cache)
    past = states[0]
    for _ in range(steps):
        top = _allowed(logits, eos, may_end)[0].topk(k)
        cache.reorder_cache(torch.zeros(k, dtype=torch.long))
        logits, states = _step(module, top.indices[:, None].tolist(), cache)
        likeness = torch.cosine_similarity(states, past[None], dim=-1).amax(1)
        best = int(((1 - alpha) * top.values.exp() - alpha * likeness).argmax())
        if top.indices[best] == eos:
            break
        text.append(int(top.indices[best]))
        cache.reorder_cache(torch.tensor([best]))
        logits, past = logits[best : best + 1], torch.cat([past, states[best]])
    return text


@torch.no_grad()
def contrastive_decoding(expert, amateur, prompt, steps, eos, whole_prompt=False, beams=5):
    """Run contrastive decoding for a fixed number of steps, in which a text may not end."""
    caches, running = (_fresh(expert), _fresh(amateur)), [(0.0, [])]
    inputs = [prompt], [prompt if whole_prompt else prompt[-1:]]
    for _ in range(steps):
        own = _allowed(_step(expert, inputs[0], caches[0])[0], eos, may_end=False)
        weak = (_step(amateur, inputs[1], caches[1])[0] / 0.5).log_softmax(-1)
        plausible = own.exp() >= 0.1 * own.exp().amax(1, keepdim=True)
        options = [
            (running[row][0] + float(own[row, token] - weak[row, token]), row, token)
            for row, token in plausible.nonzero().tolist()
        ]
        options = sorted(options, reverse=True)[:beams]
        running = [(total, [*running[row][1], token]) for total, row, token in options]
        for cache in caches:
            cache.reorder_cache(torch.tensor([row for _, row, _ in options]))
        inputs = [[[token] for _, _, token in options]] * 2
    return running[0][1]
