"""Whether dropping candidates half-way would steer further for the same tokens.

python tests/benchmarks/pruning.py FOLDER

FOLDER holds wiki.valid.raw. Six half-length candidates, of which two are finished, cost as much as
four whole ones. For each way, and each metric alone, it gives how far the best candidate lies from
its prompt's mean, in standard deviations.
"""

import sys
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import timing  # noqa: F401 - for the environment

from daemon_eval import Continuation, Model, Prompt, Request, Text
from daemon_eval.runtime.context import RunContext

PROMPTS, TOKENS, STARTED, FINISHED, PLAIN = 64, 128, 6, 2, 4
PROPOSAL = "biased:topic=2,temperature=0.95"
METRICS = ["seq-rep-2", "tok-rep-32", "coherence", "diversity", "exp-entropy"]


def reaches(halves, wholes):
    """Both are [prompts, candidates], and higher is wanted."""
    gaps = wholes - wholes.mean(1, keepdims=True)
    gaps /= gaps.std(1, ddof=1).mean()
    plain = np.mean([gaps[:, some].max(1) for some in combinations(range(STARTED), PLAIN)])
    kept = np.argsort(halves, axis=1)[:, -FINISHED:]
    return plain, np.take_along_axis(gaps, kept, 1).max(1).mean()


def main(folder):
    context = RunContext(Model("gpt2"), Request(TOKENS, stop_at_eos=False))
    lines = (Path(folder) / "wiki.valid.raw").read_text(encoding="utf-8").splitlines()
    passages = [line.strip() for line in lines if len(line.split()) > 100]
    chosen = passages[:: len(passages) // PROMPTS][:PROMPTS]
    prompts = [Prompt(str(n), context.tokenizer.cut(text, 32)) for n, text in enumerate(chosen)]
    request = replace(context.decoder(PROPOSAL).request(context), count=STARTED)
    groups = context.sample(prompts, request)

    def halved(drawn):
        ids = drawn.token_ids[: TOKENS // 2]
        return Continuation(context.tokenizer.decode(ids), ids)

    halves = [list(map(halved, group)) for group in groups]
    for name in METRICS:
        early, final = (
            np.reshape(
                context.metric(name).score(Text.all_drawn(prompts, x), context), (-1, STARTED)
            )
            for x in (halves, groups)
        )
        plain, pruned = np.mean([reaches(sign * early, sign * final) for sign in (1, -1)], axis=0)
        print(f"{name}: {plain:.2f} from {PLAIN} whole candidates, {pruned:.2f} with pruning")


if __name__ == "__main__":
    main(sys.argv[1])
