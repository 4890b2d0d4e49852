"""DAEMON through llama-server beside DAEMON on the local backend, on the same weights.

PYTHONPATH=tests python tests/benchmarks/server.py

Each side fits for itself. It fails if a metric's two 95% intervals don't overlap.
"""

import sys
import tempfile
from pathlib import Path

import daemon_eval
import llama

MODEL = "distilbert/distilgpt2"
CONSTRAINTS = ["seq-rep-2", "tok-rep-32", "exp-entropy"]
SETTINGS = {
    "model": MODEL,
    "evaluator": MODEL,
    "tokenizer": MODEL,  # so that entropy reads both sides as text
    "decoders": ["daemon:candidates=4,temperature=0.95"],
    "constraints": CONSTRAINTS,
    "metrics": [*CONSTRAINTS, "diversity", "coherence"],
    "prompt_tokens": 32,
    "max_new_tokens": 32,
    "fit_size": 48,
    "eval_size": 48,
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        file = llama.convert(MODEL, Path(folder) / "distilgpt2.gguf")
        with llama.serving(file, "--parallel", 32, "--ctx-size", 2560, "--kv-unified") as url:
            there = daemon_eval.run(backend=f"openai:base_url={url}", **SETTINGS)
    here = daemon_eval.run(backend="transformers:dtype=float32", **SETTINGS)
    print(f"{there}\n\n{here}\n")
    apart = []
    for name in SETTINGS["metrics"]:
        one, other = (results.rows[1].metrics[name] for results in (there, here))
        apart.append(one.high < other.low or other.high < one.low)
        figures = (f"{x.value:.1f} ({x.low:.1f}–{x.high:.1f})" for x in (one, other))
        print("{:12} server {:22} local {:22}".format(name, *figures), "APART" * apart[-1])
    sys.exit(any(apart))
