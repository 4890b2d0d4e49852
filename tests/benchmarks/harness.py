"""Measure the harness's own work: repeating a finished run, and building ever larger tables.

python tests/benchmarks/harness.py [again] [table] [memory]
"""

import random
import tempfile
import tracemalloc

import common

import daemon_eval

WORDS = ["the", "old", "ship", "harbour", "in", "winter"]
WARM_UP_PROMPTS = common.size(100, tiny=8)


def repeat_a_run():
    with tempfile.TemporaryDirectory() as out:
        command = ["run", "--out", out, "--fit-size", 8, "--eval-size", 8, "--max-new-tokens", 12]
        first = common.seconds(common.run_command, *command)
        again = common.seconds(common.run_command, *command, repeats=common.size(5, tiny=1))
    print(f"run --out: {first:.0f} s, and again: {again:.2f} s")


def cheap_metric(name):
    """Return a metric that costs next to nothing, so that the time is the harness's own."""

    def metric(prompt, continuation):
        return len(continuation)

    metric.__name__ = name
    return metric


def build_table(count):
    """Score the references and two systems on `count` prompts. Return each step's seconds."""
    names = ["a", "b", "c", "d", "e"]
    metrics = [*map(cheap_metric, names), f"delta-ref:metrics=[{','.join(names)}]"]
    references, first, second = (
        [" " + " ".join(random.choices(WORDS, k=64)) for _ in range(count)] for _ in range(3)
    )
    results, scoring = common.timed(
        daemon_eval.score,
        {"first": first, "second": second},
        [f"Prompt {n}" for n in range(count)],
        references,
        documents=[n // 4 for n in range(count)],
        metrics=metrics,
        progress=False,
    )
    with tempfile.TemporaryDirectory() as out:
        return scoring, common.seconds(results.save, out)


def table_time():
    build_table(WARM_UP_PROMPTS)
    for count in common.size([1_000, 10_000, 100_000], tiny=[16]):
        scoring, saving = build_table(count)
        print(f"{count:,} prompts: scoring and comparing {scoring:.2f} s, saving {saving:.2f} s")


def table_memory():
    build_table(WARM_UP_PROMPTS)
    for count in common.size([1_000, 10_000], tiny=[16]):
        tracemalloc.start()
        build_table(count)
        print(f"{count:,} prompts: at most {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")
        tracemalloc.stop()


if __name__ == "__main__":
    common.run_parts(__doc__, {"again": repeat_a_run, "table": table_time, "memory": table_memory})
