"""Time what each way of using the package costs, beyond the sampling itself.

python tests/benchmarks/interfaces.py [start] [fit] [plugin] [lm-eval]
"""

import re

import common
import numpy as np

import daemon_eval
from daemon_eval import energy

REPEATS = common.size(9, tiny=1)


def start_up():
    for words in (["--help"], ["plugins", "list"]):
        seconds = common.seconds(common.run_command, *words, repeats=REPEATS)
        print(f"daemon-eval {' '.join(words)}: {seconds:.2f} s")


def fit():
    for prompts, candidates in [(256, 8), (512, 25)]:
        features = np.random.default_rng(0).exponential(size=(prompts, candidates, 9))
        seconds = common.seconds(energy.fit_sampler, features, np.full(9, 0.6), repeats=REPEATS)
        print(f"fitting μ, {prompts} × {candidates} × 9 features: {seconds:.3f} s")


def first_person(prompt, continuation):
    words = re.findall(r"[a-z]+", continuation.lower())
    return 100 * sum(word in ("we", "us", "our") for word in words) / len(words) if words else None


def plugin():
    """Alternate runs with and without a plugin metric. No other metric needs a model."""
    settings = {"decoders": ["daemon:temperature=1"], "fit_size": 16, "eval_size": 16}
    settings |= {"max_new_tokens": 16, "progress": False}

    def seconds(*metrics):
        return common.seconds(daemon_eval.run, metrics=metrics, constraints=metrics, **settings)

    turns = [
        (seconds("diversity"), seconds("diversity", first_person))
        for _ in range(common.size(4, tiny=1))
    ]
    before, after = np.min(turns, axis=0)
    print(f"a run: {before:.2f} s; with a plugin metric: {after:.2f} s ({after / before - 1:+.1%})")


def lm_eval():
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    from daemon_eval.lm_eval.model import DaemonLM

    words, count = common.speech().split(), common.size(32, tiny=2)
    options = {"until": ["zzz"], "max_gen_toks": common.size(48, tiny=4)}
    options |= {"do_sample": True, "temperature": 1.0, "top_k": 0}
    prompts = [" ".join(words[60 * n :][: 15 + n]) for n in range(count)]
    requests = [Instance("generate_until", {}, (prompt, dict(options)), 0) for prompt in prompts]
    for name, model in {
        "hf, one batch": HFLM("gpt2", device="cpu", batch_size=count, dtype="float32"),
        "daemon, float32": DaemonLM("gpt2", device="cpu", dtype="float32"),
        "daemon": DaemonLM("gpt2", device="cpu"),
    }.items():
        model.generate_until(requests[:1])
        print(f"lm-eval's {name}: {common.seconds(model.generate_until, requests):.1f} s")


if __name__ == "__main__":
    common.run_parts(__doc__, {"start": start_up, "fit": fit, "plugin": plugin, "lm-eval": lm_eval})
