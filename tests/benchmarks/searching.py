"""The search decoders beside a one-prompt cached loop, and beam search beside `generate()`.

python tests/benchmarks/searching.py [--tokens 64]
"""

import argparse
import sys
from pathlib import Path

import timing
import torch
from transformers import AutoModelForCausalLM

from daemon_eval import Model, Prompt, Request
from daemon_eval.runtime.context import RunContext

sys.path.append(str(Path(__file__).parents[1]))
import slow

PROMPTS, LOOPED_PROMPTS, PROMPT_TOKENS = 25, 2, 32


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, default=64)
    steps = parser.parse_args().tokens
    request = Request(steps, stop_at_eos=False)
    context = RunContext(Model("gpt2"), request, "transformers:dtype=float32,device=cpu")
    words, (eos,) = context.tokenizer, context.model.eos_ids
    speech = words.encode([timing.speech()[:20_000]])[0]
    ids = torch.tensor(speech[: PROMPTS * PROMPT_TOKENS]).view(PROMPTS, -1)
    prompts = [Prompt(str(n), words.decode(row)) for n, row in enumerate(ids.tolist())]
    expert, amateur = map(AutoModelForCausalLM.from_pretrained, ("gpt2", "distilbert/distilgpt2"))
    looped = ids[:LOOPED_PROMPTS].tolist()  # a loop's time per prompt doesn't depend on how many
    lengths = {"min_new_tokens": steps, "max_new_tokens": steps, "pad_token_id": eos}
    peers = {
        "contrastive-search": lambda: [
            slow.contrastive_search(expert, x, steps, eos, False) for x in looped
        ],
        "contrastive-decoding": lambda: [
            slow.contrastive_decoding(expert, amateur, x, steps, eos) for x in looped
        ],
        "beam": lambda: expert.generate(ids, num_beams=5, **lengths)[:, PROMPT_TOKENS:].tolist(),
    }
    for name in ("gpt2", "distilbert/distilgpt2"):
        context.language_model(name).sample(prompts[:1], Request(1))
    for name, peer in peers.items():
        theirs, their_time = timing.timed(peer)
        ours, our_time = timing.timed(lambda n=name: context.decoder(n).generate(prompts, context))
        before, after = steps * len(theirs) / their_time, steps * PROMPTS / our_time
        same = sum(a == list(b.token_ids) for a, b in zip(theirs, ours, strict=False))
        print(
            f"{name}: {after:.1f} tokens/s against {before:.1f}, {after / before:.2f}×; "
            f"{same} of {len(theirs)} texts the same",
            flush=True,
        )


if __name__ == "__main__":
    main()
