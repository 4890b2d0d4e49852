"""Compare DAEMON through llama-server with DAEMON on the local backend, on the same weights.

python tests/benchmarks/server.py

Each side fits for itself. It exits with 1 if a metric's two 95% intervals do not overlap.
"""

import sys
import tempfile
from pathlib import Path

import common

import daemon_eval
import llama

MODEL = common.DISTILGPT2
CONSTRAINTS = ["seq-rep-2", "tok-rep-32", "exp-entropy"]
SETTINGS = {
    "model": MODEL,
    "evaluator": MODEL,
    "tokenizer": MODEL,  # This makes the entropy read both sides as text.
    "decoders": ["daemon:candidates=4,temperature=0.95,repetition=0,features=[]"],
    "constraints": CONSTRAINTS,
    "metrics": [*CONSTRAINTS, "diversity", "coherence"],
    "prompt_tokens": 32,
    "max_new_tokens": common.size(32, tiny=16),
    "fit_size": common.size(48, tiny=12),
    "eval_size": common.size(48, tiny=12),
    "progress": not common.TINY,
}


def claims(served, local):
    for name in SETTINGS["metrics"]:
        one, other = (results.rows[1].metrics[name] for results in (served, local))
        figures = (f"{x.value:.2f} ({x.low:.2f}–{x.high:.2f})" for x in (one, other))
        claim = "{} overlaps, with {} on the server and {} locally".format(name, *figures)
        yield claim, one.low <= other.high and other.low <= one.high


def main():
    parser = common.new_parser(__doc__)
    parser.parse_args()
    if not llama.PROGRAM:
        parser.error("This needs llama-server, from llama.cpp, on the PATH.")
    with common.working_folder(), tempfile.TemporaryDirectory() as folder:
        file = llama.convert(MODEL, Path(folder, "distilgpt2.gguf"))
        with llama.serving(file, "--parallel", 32, "--ctx-size", 2560, "--kv-unified") as url:
            served = daemon_eval.run(backend=f"openai:base_url={url}", **SETTINGS)
        local = daemon_eval.run(backend="transformers:dtype=float32", **SETTINGS)
    print(f"{served}\n\n{local}\n")
    return common.check_claims(claims(served, local))


if __name__ == "__main__":
    sys.exit(main())
