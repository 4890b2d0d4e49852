"""The harness's own work: a finished run given again, and a table as it grows.

python tests/benchmarks/harness.py [again] [table] [memory]
"""

import itertools
import random
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

from daemon_eval import Example, Text
from daemon_eval.harness.columns import Columns
from daemon_eval.harness.settings import complete
from daemon_eval.harness.setup import open_context
from daemon_eval.harness.table import Table


def again():
    with tempfile.TemporaryDirectory() as out:
        command = [Path(sys.executable).with_name("daemon-eval"), "run", "--out", out]
        command += ["--fit-size", "8", "--eval-size", "8", "--max-new-tokens", "12"]
        taken = []
        for _ in range(6):
            started = time.perf_counter()
            subprocess.run(command, check=True, capture_output=True)
            taken.append(time.perf_counter() - started)
    print(f"run --out: {taken[0]:.0f} s, and again: {statistics.median(taken[1:]):.2f} s")


def build(prompts, out):
    """Seconds by stage, for the humans and two rows. The five metrics cost next to nothing."""
    context = open_context(complete({"progress": False}))
    names = [context.registry.adopt("metric", lambda _, text: len(text)) for _ in range(5)]
    columns = Columns([*names, f"delta-ref:metrics=[{','.join(names)}]"], context)
    context.tokenizer.encode(["loaded"])
    words, ids = ["the", "old", "ship", "harbour", "in", "winter"], list(range(64))
    texts = (" " + " ".join(random.choices(words, k=64)) for _ in itertools.count())
    examples = [Example(f"Prompt {n}", next(texts), f"{n // 4:024}") for n in range(prompts)]
    rows = {n: [Text(e.prompt, next(texts), e.reference, {}, ids) for e in examples] for n in "ab"}
    taken = {}

    def timed(stage, work):
        started = time.perf_counter()
        made = work()
        taken[stage] = time.perf_counter() - started
        return made

    table = timed("reference row", lambda: Table(columns, examples, context))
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
    for name in sys.argv[1:] or ["again", "table", "memory"]:
        globals()[name]()
