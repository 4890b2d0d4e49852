"""Time the contrastive decoders beside a plain cached loop, and beam search beside `generate()`.

python tests/benchmarks/searching.py [--tokens 64]

It exits with 1 if a decoder and its peer give different texts.
"""

import sys

import common
from transformers import AutoModelForCausalLM

import slow
from daemon_eval import Request

PROMPTS = common.size(25, tiny=3)
LOOPED_PROMPTS = 2  # A loop's time for each prompt does not depend on their number.


def compare(steps):
    """Print each decoder's speed, and yield the claim that it agrees with its peer."""
    context = common.new_context(steps, "transformers:dtype=float32,device=cpu")
    tokenizer, (eos,) = context.tokenizer.inner, context.model.eos_ids
    ids = common.speech_ids(tokenizer, PROMPTS)
    prompts, looped = common.as_prompts(tokenizer, ids), ids[:LOOPED_PROMPTS].tolist()
    models = ["gpt2", common.DISTILGPT2]
    expert, amateur = map(AutoModelForCausalLM.from_pretrained, models)
    lengths = {"min_new_tokens": steps, "max_new_tokens": steps, "pad_token_id": eos}
    beams = {"num_beams": 5, "attention_mask": ids.new_ones(ids.shape), **lengths}
    peers = {
        "contrastive-search": lambda: [
            slow.contrastive_search(expert, row, steps, eos, False) for row in looped
        ],
        "contrastive-decoding": lambda: [
            slow.contrastive_decoding(expert, amateur, row, steps, eos) for row in looped
        ],
        "beam": lambda: expert.generate(ids, **beams)[:, ids.shape[1] :].tolist(),
    }
    for name in models:
        context.language_model(name).sample(prompts[:1], Request(1))
    for name, peer in peers.items():
        theirs, their_time = common.timed(peer)
        ours, our_time = common.timed(context.decoder(name).generate, prompts, context)
        before, after = steps * len(theirs) / their_time, steps * PROMPTS / our_time
        same = sum(a == list(b.token_ids) for a, b in zip(theirs, ours, strict=False))
        print(
            f"{name}: {after:.1f} tokens/s against {before:.1f}, {after / before:.2f}×; "
            f"{same} of {len(theirs)} texts the same",
            flush=True,
        )
        yield f"{name} gives the same texts as its peer", same == len(theirs)


def main():
    parser = common.new_parser(__doc__)
    parser.add_argument("--tokens", type=int, default=common.size(64, tiny=6))
    steps = parser.parse_args().tokens
    with common.working_folder():
        return common.check_claims(compare(steps))


if __name__ == "__main__":
    sys.exit(main())
