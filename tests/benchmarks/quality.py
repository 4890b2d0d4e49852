"""DAEMON's Δref beside the baselines', held out, on WikiText and on Wikinews.

python tests/benchmarks/quality.py FOLDER

FOLDER holds wiki.valid.raw, wiki.test.raw and wikinews.jsonl. The work is kept in runs/quality.
"""

import sys

import daemon_eval
from daemon_eval import Spec

METRICS = ["seq-rep-4", "tok-rep-32", "coherence", "diversity", "exp-entropy", "delta-ref"]
SIZES = {"max_new_tokens": 128, "fit_size": 256, "eval_size": 256}

if __name__ == "__main__":
    (folder,) = sys.argv[1:]
    shares = []
    for data in (str(Spec("wikitext", {"path": folder})), f"{folder}/wikinews.jsonl"):
        results = daemon_eval.run(data=data, metrics=METRICS, out="runs/quality", **SIZES)
        *baselines, daemon = (row.metrics["delta-ref"].value for row in results.rows[1:])
        shares.append(daemon / min(baselines))
        print(f"{results}\nDAEMON's Δref is {shares[-1]:.2f} of the best baseline's.\n")
    sys.exit(max(shares) > 0.5)
