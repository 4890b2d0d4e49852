"""Measure the time and peak memory of reading a corpus and of `score`, each in a new process.

python tests/benchmarks/reading.py corpus FORMAT CHARACTERS_PER_ROW MEGABYTES...
python tests/benchmarks/reading.py score TEXTS...
python tests/benchmarks/reading.py --tiny

FORMAT is jsonl, json, csv, parquet, or pairs for JSON lines of prompts and references. The files
are cut from the State of the Union addresses, in a temporary folder. --tiny takes every format.
"""

import csv
import json
import random
import re
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import common

import daemon_eval
from daemon_eval.corpus.split import make_split
from daemon_eval_plugins.corpora.files import Files
from daemon_eval_plugins.corpora.sotu import Sotu

SUFFIXES = {"jsonl": "jsonl", "json": "json", "csv": "csv", "parquet": "parquet", "pairs": "jsonl"}
EXAMPLES = common.size(500, tiny=20)  # Each half of the split has this many.


def passages(count, length):
    text, rng = " ".join(address.text for address in Sotu().read()), random.Random(0)
    for _ in range(count):
        start = text.index(" ", rng.randrange(len(text) - 2 * length))
        yield text[start : start + length]


def write_rows(path, rows):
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

    write_rows(path, map(row, range(count), passages(count, length), strict=False))


def write_outputs(path, count):
    rows = (
        {"prompt": f"{n}.{text[:150]}", "reference": text[150:450], "output": text[450:]}
        for n, text in enumerate(passages(count, 750))
    )
    write_rows(path, rows)


def memory_in_mb(field):
    """Read a field of Linux's process status. Unlike `ru_maxrss`, its peak is not inherited."""
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024e-6


def with_cost(function, *arguments, **options):
    """Call a function, and return its result and a description of its time and memory."""
    before = memory_in_mb("VmRSS")
    result, seconds = common.timed(function, *arguments, **options)
    added = memory_in_mb("VmHWM") - before
    return result, f"{seconds:.1f} s, {added:.0f} MB beyond the {before:.0f} MB at the start"


def cost_of_reading(path, count):
    tokenizer = daemon_eval.Model("gpt2").tokenizer
    sizes = {"prompt_tokens": 32, "max_new_tokens": 64, "fit_size": EXAMPLES, "eval_size": EXAMPLES}
    split, cost = with_cost(make_split, Files(str(path)), None, tokenizer, **sizes)
    tenths = [10 * int(each.columns["id"]) // count for each in split.fit + split.evaluation]
    return f"{cost}; examples from each tenth: {[tenths.count(n) for n in range(10)]}"


def cost_of_scoring(path):
    daemon_eval.Model("gpt2").tokenizer  # noqa: B018 - its imports must not count as the cost
    return with_cost(daemon_eval.score_files, path, metrics=common.WORD_METRICS, progress=False)[1]


def in_new_process(function, *arguments):
    """Call a function in a process of its own, whose peak memory nothing else has raised."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def measure_corpus(folder, kind, length, megabytes):
    path, count = folder / f"corpus.{SUFFIXES[kind]}", megabytes * 10**6 // length
    write_corpus(path, kind, count, length)
    size = f"{count:,} rows, {path.stat().st_size / 1e6:.0f} MB"
    print(f"{kind}, {size}: {in_new_process(cost_of_reading, path, count)}")


def measure_score(folder, count):
    path = folder / "outputs.jsonl"
    write_outputs(path, count)
    print(f"score, {count:,} texts: {in_new_process(cost_of_scoring, path)}")


def main():
    parser = common.new_parser(__doc__)
    parts = parser.add_subparsers(dest="part", required=not common.TINY)
    corpus, score = parts.add_parser("corpus"), parts.add_parser("score")
    corpus.add_argument("format", choices=SUFFIXES)
    corpus.add_argument("characters_per_row", type=int)
    corpus.add_argument("megabytes", type=int, nargs="+")
    score.add_argument("texts", type=int, nargs="+")
    arguments = parser.parse_args()
    with common.working_folder(), tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if arguments.part == "corpus":
            for megabytes in arguments.megabytes:
                measure_corpus(folder, arguments.format, arguments.characters_per_row, megabytes)
        elif arguments.part == "score":
            for count in arguments.texts:
                measure_score(folder, count)
        else:
            for kind in SUFFIXES:
                measure_corpus(folder, kind, length=2000, megabytes=1)
            measure_score(folder, 20)


if __name__ == "__main__":
    main()
