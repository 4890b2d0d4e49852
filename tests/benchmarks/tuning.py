"""Compare tuning a grid of 48 settings with running the whole grid on held-out prompts.

python tests/benchmarks/tuning.py FOLDER [--out DIR]

FOLDER holds wikinews.jsonl. The work is kept in DIR. It exits with 1 if a claim fails.
"""

import sys

import common

import daemon_eval

GRID = common.size(
    "min-p:p=[0.002,0.005,0.01,0.02,0.05,0.1,0.2,0.3],temperature=[0.7,0.85,1,1.2,1.5,2]",
    tiny="min-p:p=[0.01,0.1],temperature=[0.7,1]",
)


def main():
    parser = common.new_parser(__doc__)
    common.add_data_folder(parser)
    parser.add_argument("--out", default="runs/tuning", metavar="DIR")
    arguments = parser.parse_args()
    with common.working_folder():
        settings = {
            "model": common.DISTILGPT2,
            "data": (arguments.folder or common.made_up_data()) / "wikinews.jsonl",
            "decoders": [GRID],
            "metrics": ["mmd"],
            "prompt_tokens": 16,
            "max_new_tokens": common.size(24, tiny=8),
            "fit_size": common.size(128, tiny=32),
            "eval_size": common.size(128, tiny=32),
            "progress": not common.TINY,
            "out": arguments.out,
        }
        tuned = daemon_eval.run(**settings, tune="verdict").rows[1]
        grid = daemon_eval.run(**settings)
    picked, best = tuned.name.removesuffix(" (tuned)"), grid.verdict.best
    figures = {row.name: row.metrics["mmd"].value for row in grid.rows[1:]}
    place = sorted(figures, key=figures.get).index(picked) + 1
    print(f"Tuning picks {picked}. In the grid its mmd is {figures[picked]:.1f}, in place {place}.")
    print(f"The grid's mmd runs from {min(figures.values()):.1f} to {max(figures.values()):.1f}.")
    for test in grid.comparisons:
        if {test.a, test.b} == {picked, *best[:1]}:
            print(f"Against {best[0]}, the p-value before any correction is {test.p:.2f}.")
    share = tuned.tuning.generated_tokens / sum(row.generated_tokens for row in grid.rows[1:])
    claims = [
        (f"Tuning generates {100 * share:.1f}% of the grid's tokens", share <= 1 / 3),
        (f"The pick is among the {len(best)} settings of the grid's verdict", picked in best),
    ]
    return common.check_claims(claims, need_real_models=True)


if __name__ == "__main__":
    sys.exit(main())
