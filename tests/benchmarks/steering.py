"""SmolLM2 steered to short replies by two metrics. The replies were written by a model.

python tests/benchmarks/steering.py [sentence] [terse]
"""

from pathlib import Path

from timing import run_named

import daemon_eval


def steer(name):
    results = daemon_eval.run(
        model="HuggingFaceTB/SmolLM2-135M-Instruct",
        data=Path(__file__).with_name(f"{name}_replies.tsv"),
        decoders=["sample", "daemon"],
        constraints=["length", "reading-ease"],
        metrics=["length", "reading-ease", "cut-off"],
        out=Path("runs/steering") / name,
    )
    print(results)
    for text in results.texts:
        if text["row"] == "daemon":
            print(repr(text["prompt"]), repr(text["text"]))


def sentence():
    steer("sentence")


def terse():
    steer("terse")


if __name__ == "__main__":
    run_named([sentence, terse])
