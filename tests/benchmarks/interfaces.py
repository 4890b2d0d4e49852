"""What each way in costs, beyond sampling itself.

python tests/benchmarks/interfaces.py [start] [fit] [plugin] [lm-eval]
"""

import re
import subprocess

import numpy as np
from timing import COMMAND, run_named, seconds, speech

import daemon_eval
from daemon_eval import energy


def start():
    for arguments in (["--help"], ["plugins", "list"]):
        command = [COMMAND, *arguments]
        taken = seconds(lambda c=command: subprocess.run(c, check=True, capture_output=True), 9)
        print(f"daemon-eval {' '.join(arguments)}: {taken:.2f} s")


def fit():
    for prompts, candidates in [(256, 8), (512, 25)]:
        features = np.random.default_rng(0).exponential(size=(prompts, candidates, 9))
        taken = seconds(lambda f=features: energy.fit_sampler(f, np.full(9, 0.6)), 9)
        print(f"fitting μ, {prompts} × {candidates} × 9 features: {taken:.3f} s")


def we(prompt, continuation):
    words = re.findall(r"[a-z]+", continuation.lower())
    return 100 * sum(word in ("we", "us", "our") for word in words) / len(words) if words else None


def plugin():
    """In turns, on a run with no model but GPT-2, where the metric's share is largest."""
    settings = {"decoders": ["daemon:temperature=1"], "fit_size": 16, "eval_size": 16}
    settings |= {"max_new_tokens": 16, "progress": False}
    taken = {"without": [], "with": []}
    for _ in range(4):
        for name, metrics in {"without": ["diversity"], "with": ["diversity", we]}.items():
            chosen = settings | {"metrics": metrics, "constraints": metrics}
            taken[name].append(seconds(lambda s=chosen: daemon_eval.run(**s)))
    before, after = (min(each) for each in taken.values())
    print(f"a run: {before:.2f} s; with a plugin metric: {after:.2f} s ({after / before - 1:+.1%})")


def lm_eval():
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    from daemon_eval.lm_eval.model import DaemonLM

    words, count = speech().split(), 32
    arguments = {"until": ["zzz"], "max_gen_toks": 48, "do_sample": True, "temperature": 1.0}
    prompts = [" ".join(words[60 * n :][: 15 + n]) for n in range(count)]
    requests = [Instance("generate_until", {}, (p, arguments | {"top_k": 0}), 0) for p in prompts]
    for name, model in {
        "hf, one batch": HFLM("gpt2", device="cpu", batch_size=count, dtype="float32"),
        "daemon, float32": DaemonLM("gpt2", device="cpu", dtype="float32"),
        "daemon": DaemonLM("gpt2", device="cpu"),
    }.items():
        model.generate_until(requests[:1])
        print(f"lm-eval's {name}: {seconds(lambda m=model: m.generate_until(requests)):.1f} s")


if __name__ == "__main__":
    run_named([start, fit, plugin, lm_eval])
