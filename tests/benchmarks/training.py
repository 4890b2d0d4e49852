"""Each method of `tune` on distilgpt2 and WikiText, beside two simple controls.

python tests/benchmarks/training.py FOLDER [METHOD...]

FOLDER holds wiki.valid.raw and wiki.test.raw. The models are kept in runs/training, and a stopped
study resumes. It exits with 1 if a claim for the default method fails.
"""

import sys
from pathlib import Path

from timing import timed

import daemon_eval
from daemon_eval import Spec
from daemon_eval.training.recipe import METHODS, Recipe

BEST_TEMPERATURE = "sample:temperature=[0.975,1,1.025],tune=delta-ref"


def claims(results):
    _, before, after, tempered = (
        {name: figure.value for name, figure in row.metrics.items()} for row in results.rows
    )
    yield "a third of the base model's Δref", after["delta-ref"] <= before["delta-ref"] / 3
    yield "less than at the best temperature", after["delta-ref"] < tempered["delta-ref"]
    yield "MAUVE no lower than the base model's", after["mauve"] >= before["mauve"]


def main(folder, *methods):
    failed = False
    for method in methods or METHODS:
        is_default = method == Recipe.method
        results, seconds = timed(
            lambda method=method, is_default=is_default: daemon_eval.tune(
                method,
                steps=32 if method == "finetune" else None,  # two passes over the human texts
                model="distilbert/distilgpt2",
                data=str(Spec("wikitext", {"path": folder})),
                decoders=[BEST_TEMPERATURE] * is_default,
                eval_size=256,
                out=Path("runs/training") / method,
            )
        )
        print(f"{method}: {seconds:.0f} s\n{results}")
        for claim, holds in claims(results) if is_default else ():
            print(f"{'holds' if holds else 'FAILS'}: {claim}")
            failed |= not holds
    return failed


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
