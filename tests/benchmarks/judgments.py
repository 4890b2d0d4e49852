"""`human rank` on made-up judgments of known strengths: its time, or its intervals' coverage.

python tests/benchmarks/judgments.py time|coverage
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from pandas import DataFrame


def write(path, strengths, items, annotators, seed):
    """Half of the time an annotator follows the item's own verdict, so items are clusters."""
    random = np.random.default_rng(seed)
    a = random.integers(len(strengths), size=items)
    b = (a + random.integers(1, len(strengths), size=items)) % len(strengths)
    own = random.random((annotators + 1, items)) < 1 / (1 + np.exp(strengths[b] - strengths[a]))
    wins = np.where(random.random((annotators, items)) < 0.5, own[0], own[1:])
    who, item = np.indices(wins.shape).reshape(2, -1)
    columns = {"item": item, "annotator": who, "model_a": a[item], "model_b": b[item]}
    table = DataFrame({**columns, "winner": np.where(wins.ravel(), "model_a", "model_b")})
    table.to_csv(path, index=False)


def timing(path):
    for systems, items, annotators in ((20, 25_000, 4), (50, 100_000, 1)):
        write(path, np.linspace(-1, 1, systems), items, annotators, 0)
        started = time.perf_counter()
        command = [sys.executable, "-m", "daemon_eval.cli", "human", "rank", str(path)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        print(f"{systems} systems, {items:,} items: {time.perf_counter() - started:.1f} s")


def coverage(path, studies=100):
    from daemon_eval.human import rank

    strengths, covered = np.linspace(-1, 1, 4), []
    for seed in range(studies):
        write(path, strengths, 60, 4, seed)
        covered += [s.low <= np.exp(strengths[int(s.name)]) <= s.high for s in rank(path).systems]
    print(f"{np.mean(covered):.1%} of {len(covered)} intervals hold the true strength")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        {"time": timing, "coverage": coverage}[sys.argv[1]](Path(folder) / "judgments.csv")
