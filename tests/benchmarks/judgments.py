"""Run `human rank` on made-up judgments of known strengths, to measure its speed and its errors.

python tests/benchmarks/judgments.py [time] [coverage] [ratings]
"""

import tempfile
from pathlib import Path

import common
import numpy as np
from pandas import DataFrame

from daemon_eval.human import rank

# A design lists, for each annotator, the systems that they rate.
DESIGNS = {
    "all rate all": [[0, 1, 2, 3]] * 6,
    "overlapping pairs": [[0, 1], [1, 2], [2, 3]] * 2,
    "two separate halves": [[0, 1], [2, 3]] * 3,
    "one system each": [[0], [1], [2], [3]] * 3,
}


def write_comparisons(path, strengths, items, annotators, seed):
    """Write pairwise judgments. Half follow the item's own verdict, so that items are clusters."""
    random = np.random.default_rng(seed)
    a = random.integers(len(strengths), size=items)
    b = (a + random.integers(1, len(strengths), size=items)) % len(strengths)
    own = random.random((annotators + 1, items)) < 1 / (1 + np.exp(strengths[b] - strengths[a]))
    wins = np.where(random.random((annotators, items)) < 0.5, own[0], own[1:])
    who, item = np.indices(wins.shape).reshape(2, -1)
    columns = {"item": item, "annotator": who, "model_a": a[item], "model_b": b[item]}
    table = DataFrame({**columns, "winner": np.where(wins.ravel(), "model_a", "model_b")})
    table.to_csv(path, index=False)


def write_ratings(path, design, means, seed):
    """Write ratings. The standard deviation is 1 for annotators and noise, and 0.5 for items."""
    random = np.random.default_rng(seed)
    offsets, items = random.normal(size=len(design)), random.normal(0, 0.5, 30)
    rows = [
        (system, item, who, means[system] + offsets[who] + items[item] + random.normal())
        for who, systems in enumerate(design)
        for system in systems
        for item in range(len(items))
    ]
    DataFrame(rows, columns=["system", "item", "annotator", "rating"]).to_csv(path, index=False)


def speed(path):
    sizes = common.size([(20, 25_000, 4), (50, 100_000, 1)], tiny=[(4, 60, 4), (5, 200, 1)])
    for systems, items, annotators in sizes:
        write_comparisons(path, np.linspace(-1, 1, systems), items, annotators, 0)
        seconds = common.seconds(common.run_command, "human", "rank", path)
        print(f"{systems} systems, {items:,} items: {seconds:.1f} s")


def coverage(path):
    strengths, covered = np.linspace(-1, 1, 4), []
    for seed in range(common.size(100, tiny=2)):
        write_comparisons(path, strengths, 60, 4, seed)
        covered += [s.low <= np.exp(strengths[int(s.name)]) <= s.high for s in rank(path).systems]
    print(f"{np.mean(covered):.1%} of {len(covered)} intervals hold the true strength")


def ratings(path):
    def study(design, means, seed):
        write_ratings(path, design, means, seed)
        return rank(path)

    studies = common.size(200, tiny=2)
    for name, design in DESIGNS.items():
        equal = [study(design, np.zeros(4), seed) for seed in range(studies)]
        apart = [study(design, [0, 0.5, 1, 1.5], studies + seed) for seed in range(studies)]
        marked = np.mean([any(p.adjusted_p <= 0.05 for p in each.pairs) for each in equal])
        covered = np.mean([s.low <= 0 <= s.high for each in equal for s in each.systems])
        ordered = np.mean([[s.name for s in each.systems] == list("3210") for each in apart])
        print(f"{name}: a false * {marked:.1%}, coverage {covered:.1%}, right order {ordered:.1%}")


def main():
    parts = {"time": speed, "coverage": coverage, "ratings": ratings}
    with tempfile.TemporaryDirectory() as folder:
        for name in common.parse_parts(common.new_parser(__doc__), parts).parts:
            parts[name](Path(folder, "judgments.csv"))


if __name__ == "__main__":
    main()
