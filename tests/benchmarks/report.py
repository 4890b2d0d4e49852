"""Time a large report: writing it, and opening it in each installed browser.

python tests/benchmarks/report.py

The table has 2,000 prompts and 20 systems. Each text has 75 words and 26 scores, as in a run of
96 tokens with the default metrics and the profile. The first time is until the verdict, the
tables and the first chart are on the page, and the second until the texts are too.
"""

import random
import shutil
import statistics
import tempfile
import time
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import common
from playwright.sync_api import sync_playwright

import browsers
import daemon_eval
import made_up
from daemon_eval.results.results import Comparison

PROMPTS, SYSTEMS, REPEATS = common.size((2000, 20, 5), tiny=(8, 2, 1))
WORDS, TRAITS = 75, 24
# The browser's own clock starts when it is asked for the page.
OPENED = """new MutationObserver(() => {
    const timeOf = (part) => document.querySelector(part) && performance.now() / 1000;
    window.chartTime ??= timeOf(".lead .trace");
    window.textTime ??= window.chartTime && timeOf("article");
}).observe(document, { childList: true, subtree: true })"""


def large_table():
    draw, words = random.Random(0), common.speech().split()
    names = [f"sample:temperature={0.5 + n / 20:g},top-p=0.9" for n in range(SYSTEMS)]
    figures = {name: [draw.uniform(0, 90) for _ in range(5)] for name in names}
    table = made_up.table({"reference": (0, 50), **figures}, PROMPTS)
    columns = {**table.columns, **{f"trait-{n}": table.columns["trait-0"] for n in range(TRAITS)}}
    scored = [key for key in columns if key not in ("gap", "right", "distance")]
    for text in table.texts:
        start = draw.randrange(len(words) - WORDS)
        text["text"] = " ".join(words[start : start + WORDS])
        text["shown"] = {key: draw.uniform(0, 100) for key in scored}
    tests = [
        Comparison(key, *pair, draw.random(), draw.random(), draw.random())
        for key in columns
        for pair in combinations(names, 2)
    ]
    rows = [replace(row, profile=made_up.table()[made_up.FAR].profile) for row in table.rows]
    return replace(table, rows=rows, columns=columns, comparisons=tests)


def seconds_to_open(browser, file):
    page = browser.new_page(viewport=browsers.SIZES["desktop"])
    page.add_init_script(OPENED)
    page.goto(file.as_uri())
    seconds = page.wait_for_function("() => window.textTime && [chartTime, textTime]").json_value()
    page.close()
    return seconds


def main():
    common.new_parser(__doc__).parse_args()
    table = large_table()
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        file, start = Path(folder, "report.html"), time.perf_counter()
        daemon_eval.report(table, out=file)
        print(f"writing: {time.perf_counter() - start:.2f} s, {file.stat().st_size / 1e6:.0f} MB")
        for name, program in browsers.PROGRAMS.items():
            if path := shutil.which(program):
                launcher = getattr(playwright, name)
                browser = launcher.launch(executable_path=path, **browsers.LAUNCH[name])
                times = [seconds_to_open(browser, file) for _ in range(REPEATS)]
                chart, texts = map(statistics.median, zip(*times, strict=True))
                print(f"{name}: first chart {chart:.2f} s, texts {texts:.2f} s")
                browser.close()


if __name__ == "__main__":
    main()
