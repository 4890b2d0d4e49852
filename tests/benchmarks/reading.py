"""Time and peak memory of reading a corpus and of `score`, each in a process of its own.

python tests/benchmarks/reading.py corpus FORMAT CHARACTERS_PER_ROW MEGABYTES...
python tests/benchmarks/reading.py score TEXTS...

FORMAT is jsonl, json, csv, parquet, or pairs for JSON lines of prompts and references. The files
are cut from the State of the Union addresses, in a temporary folder.
"""

import csv
import json
import random
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import psutil

import daemon_eval
from daemon_eval.corpus.split import make_split
from daemon_eval_plugins.corpora.files import Files
from daemon_eval_plugins.corpora.sotu import Sotu

WORD_METRICS = [*(f"seq-rep-{n}" for n in (2, 3, 4)), *(f"tok-rep-{n}" for n in (8, 16, 32))]


def passages(count, length):
    text, rng = " ".join(address.text for address in Sotu().read()), random.Random(0)
    for _ in range(count):
        start = text.index(" ", rng.randrange(len(text) - 2 * length))
        yield text[start : start + length]


def write(path, rows):
    if path.suffix == ".parquet":
        import pyarrow.parquet

        table = pyarrow.Table.from_pylist(list(rows))
        return pyarrow.parquet.write_table(table, path, len(table), compression=None)
    with path.open("w", encoding="utf-8", newline="") as file:
        if path.suffix == ".csv":
            writer = csv.DictWriter(file, ["id", "text"])
            writer.writeheader()
            writer.writerows(rows)
        elif path.suffix == ".json":
            file.write("[" + json.dumps(next(rows)))
            file.writelines("," + json.dumps(row) for row in rows)
            file.write("]")
        else:
            file.writelines(json.dumps(row) + "\n" for row in rows)


def write_corpus(path, kind, count, length):
    def row(number, text):
        if kind == "pairs":
            return {"id": number, "prompt": f"{number}.{text[:80]}", "reference": text[80:]}
        return {"id": number, "text": f"{number}.{text}"}

    write(path, map(row, range(count), passages(count, length)))


def write_outputs(path, count):
    rows = (
        {"prompt": f"{n}.{text[:150]}", "reference": text[150:450], "output": text[450:]}
        for n, text in enumerate(passages(count, 750))
    )
    write(path, rows)


def measured(work):
    before, started = psutil.Process().memory_info().rss / 1e6, time.perf_counter()
    found = work()
    seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    return found, f"{seconds:.1f} s, {peak - before:.0f} MB beyond the {before:.0f} MB at the start"


def read(path, count):
    tokenizer = daemon_eval.Model("gpt2").tokenizer
    sizes = {"prompt_tokens": 32, "max_new_tokens": 64, "fit_size": 500, "eval_size": 500}
    split, cost = measured(lambda: make_split(Files(str(path)), None, tokenizer, **sizes))
    tenths = [10 * int(each.columns["id"]) // count for each in split.fit + split.evaluation]
    return f"{cost}; examples from each tenth: {[tenths.count(n) for n in range(10)]}"


def score(path):
    daemon_eval.Model("gpt2").tokenizer  # noqa: B018
    metrics = [*WORD_METRICS, "diversity"]
    return measured(lambda: daemon_eval.score_files(path, metrics=metrics, progress=False))[1]


def apart(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main(what, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        if what == "score":
            path = Path(folder, "outputs.jsonl")
            for count in map(int, arguments):
                apart(write_outputs, path, count)
                print(f"score, {count:,} texts: {apart(score, path)}")
            return
        kind, length, *sizes = arguments
        path = Path(folder, f"corpus.{kind.replace('pairs', 'jsonl')}")
        for megabytes in map(int, sizes):
            count = megabytes * 10**6 // int(length)
            apart(write_corpus, path, kind, count, int(length))
            size = f"{count:,} rows, {path.stat().st_size / 1e6:.0f} MB"
            print(f"{kind}, {size}: {apart(read, path, count)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
