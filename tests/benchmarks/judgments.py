"""`human rank` on made-up judgments of known strengths: its time, or its intervals' coverage.

python tests/benchmarks/judgments.py time|coverage|ratings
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


# For each annotator, the systems that they rate.
DESIGNS = {
    "all rate all": [[0, 1, 2, 3]] * 6,
    "overlapping pairs": [[0, 1], [1, 2], [2, 3]] * 2,
    "two separate halves": [[0, 1], [2, 3]] * 3,
    "one system each": [[0], [1], [2], [3]] * 3,
}


def ratings(path, studies=200):
    """Annotators' offsets and the noise have a standard deviation of 1, and items' of 0.5."""
    from daemon_eval.human import rank

    def study(design, means, seed):
        random = np.random.default_rng(seed)
        offsets, items = random.normal(size=len(design)), random.normal(0, 0.5, 30)
        rows = [
            (system, item, who, means[system] + offsets[who] + items[item] + random.normal())
            for who, own in enumerate(design)
            for system in own
            for item in range(len(items))
        ]
        DataFrame(rows, columns=["system", "item", "annotator", "rating"]).to_csv(path, index=False)
        return rank(path)

    for name, design in DESIGNS.items():
        equal = [study(design, np.zeros(4), seed) for seed in range(studies)]
        apart = [study(design, [0, 0.5, 1, 1.5], studies + seed) for seed in range(studies)]
        marked = np.mean([any(p.adjusted_p <= 0.05 for p in each.pairs) for each in equal])
        covered = np.mean([s.low <= 0 <= s.high for each in equal for s in each.systems])
        ordered = np.mean([[s.name for s in each.systems] == list("3210") for each in apart])
        print(f"{name}: a false * {marked:.1%}, coverage {covered:.1%}, right order {ordered:.1%}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        studies = {"time": timing, "coverage": coverage, "ratings": ratings}
        studies[sys.argv[1]](Path(folder) / "judgments.csv")
