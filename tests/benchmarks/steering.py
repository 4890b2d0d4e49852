"""Steer SmolLM2 to short replies with two metrics. The example replies were written by a model.

python tests/benchmarks/steering.py [sentence] [terse]
"""

from functools import partial
from pathlib import Path

import common

import daemon_eval

HERE = Path(__file__).resolve().parent


def steer(style):
    results = daemon_eval.run(
        model=common.SMOLLM2,
        data=HERE / f"{style}_replies.tsv",
        decoders=["sample", "daemon"],
        constraints=["length", "reading-ease"],
        metrics=["length", "reading-ease", "cut-off"],
        out=Path("runs/steering", style),
        **common.size({}, tiny={"fit_size": 12, "eval_size": 4, "progress": False}),
    )
    print(results)
    for text in results.texts:
        if text["row"] == "daemon":
            print(repr(text["prompt"]), repr(text["text"]))


if __name__ == "__main__":
    common.run_parts(__doc__, {style: partial(steer, style) for style in ("sentence", "terse")})
