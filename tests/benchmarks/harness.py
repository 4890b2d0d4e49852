"""The harness's own work: a finished run given again, and a table as it grows.

python tests/benchmarks/harness.py [again] [table] [memory]
"""

import itertools
import random
import subprocess
import tempfile
import tracemalloc

import timing

from daemon_eval import Example, Text
from daemon_eval.harness.evaluator import Evaluator
from daemon_eval.harness.loading import open_context
from daemon_eval.harness.metric_suite import MetricSuite
from daemon_eval.harness.settings import complete


def again():
    with tempfile.TemporaryDirectory() as out:
        command = [timing.COMMAND, "run", "--out", out]
        command += ["--fit-size", "8", "--eval-size", "8", "--max-new-tokens", "12"]
        first, later = (
            timing.seconds(
                lambda: subprocess.run(command, check=True, capture_output=True), repeats
            )
            for repeats in (1, 5)
        )
    print(f"run --out: {first:.0f} s, and again: {later:.2f} s")


def build(prompts, out):
    """Seconds by stage, for the humans and two rows. The five metrics cost next to nothing."""
    context = open_context(complete({"progress": False}))
    names = [context.registry.adopt("metric", lambda _, text: len(text)) for _ in range(5)]
    columns = MetricSuite([*names, f"delta-ref:metrics=[{','.join(names)}]"], context)
    context.tokenizer.encode(["loaded"])
    words, ids = ["the", "old", "ship", "harbour", "in", "winter"], list(range(64))
    texts = (" " + " ".join(random.choices(words, k=64)) for _ in itertools.count())
    examples = [Example(f"Prompt {n}", next(texts), f"{n // 4:024}") for n in range(prompts)]
    rows = {n: [Text(e.prompt, next(texts), e.reference, {}, ids) for e in examples] for n in "ab"}
    taken = {}

    def timed(stage, work):
        made, taken[stage] = timing.timed(work)
        return made

    table = timed("reference row", lambda: Evaluator(columns, examples, context))
    timed("two rows", lambda: [table.add(name, {0: own}) for name, own in rows.items()])
    results = timed("tests and floor", lambda: table.results({}, []))
    timed("saving", lambda: results.save(out))
    return taken


def table():
    with tempfile.TemporaryDirectory() as out:
        build(100, out)
        for prompts in (1_000, 10_000, 100_000):
            taken = (f"{stage} {seconds:.2f} s" for stage, seconds in build(prompts, out).items())
            print(f"{prompts:,} prompts: {', '.join(taken)}")


def memory():
    with tempfile.TemporaryDirectory() as out:
        build(100, out)
        for prompts in (1_000, 10_000):
            tracemalloc.start()
            build(prompts, out)
            print(f"{prompts:,} prompts: at most {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")
            tracemalloc.stop()


if __name__ == "__main__":
    timing.run_named([again, table, memory])
