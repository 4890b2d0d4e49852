"""SmolLM2 steered to short, plain replies by two metrics. The replies were written by a model.

python tests/benchmarks/steering.py
"""

from pathlib import Path

import timing  # noqa: F401 - for the environment

import daemon_eval

if __name__ == "__main__":
    results = daemon_eval.run(
        model="HuggingFaceTB/SmolLM2-135M-Instruct",
        data=Path(__file__).with_name("short_replies.tsv"),
        decoders=["sample", "daemon"],
        constraints=["length", "reading-ease"],
        metrics=["length", "reading-ease", "cut-off"],
        out="runs/steering",
    )
    print(results)
    for text in results.texts[-20:]:
        print(repr(text["prompt"]), repr(text["text"]))
