"""Compare the methods of `tune` on distilgpt2 and WikiText, with each other and two controls.

python tests/benchmarks/training.py FOLDER [METHOD...]

FOLDER holds wiki.valid.raw and wiki.test.raw. The models are kept in runs/training, and a stopped
study resumes. It exits with 1 if a claim for the default method fails.
"""

import inspect
import sys
from pathlib import Path

import common

import daemon_eval
from daemon_eval import Spec

METHODS = ["distill", "reinforce", "dpo", "risk", "finetune"]
DEFAULT_METHOD = inspect.signature(daemon_eval.tune).parameters["method"].default
BEST_TEMPERATURE = "sample:temperature=[0.975,1,1.025],tune=delta-ref"


def claims(results):
    _, before, after, tempered = (
        {name: figure.value for name, figure in row.metrics.items()} for row in results.rows
    )
    yield "a third of the base model's Δref", after["delta-ref"] <= before["delta-ref"] / 3
    yield "less than at the best temperature", after["delta-ref"] < tempered["delta-ref"]
    yield "MAUVE no lower than the base model's", after["mauve"] >= before["mauve"]


def train(method, folder):
    is_default = method == DEFAULT_METHOD
    # With 32 steps, `finetune` makes two passes over the human texts.
    full = {"steps": 32 if method == "finetune" else None, "eval_size": 256}
    # The default method's claims need MAUVE, which needs 100 texts.
    tiny = {"steps": 2, "fit_size": 16, "eval_size": 100 if is_default else 8}
    tiny |= {"max_new_tokens": 16, "progress": False}
    return daemon_eval.tune(
        method,
        model=common.DISTILGPT2,
        data=str(Spec("wikitext", {"path": str(folder)})),
        decoders=[BEST_TEMPERATURE] if is_default else [],
        out=Path("runs/training", method),
        **common.size(full, tiny=tiny),
    )


def main():
    parser = common.new_parser(__doc__)
    common.add_data_folder(parser)
    arguments, failed = common.parse_parts(parser, METHODS), False
    with common.working_folder():
        folder = arguments.folder or common.made_up_data()
        for method in arguments.parts:
            results, seconds = common.timed(train, method, folder)
            print(f"{method}: {seconds:.0f} s\n{results}")
            if method == DEFAULT_METHOD:
                failed |= common.check_claims(claims(results), need_real_models=True)
    return failed


if __name__ == "__main__":
    sys.exit(main())
