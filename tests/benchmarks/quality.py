"""The study: DAEMON beside the paper's recipe and every baseline, on prompts that none has seen.

python tests/benchmarks/quality.py FOLDER [--part wikitext] [--fit-size N] [--eval-size N]

FOLDER holds wiki.valid.raw, wiki.test.raw and wikinews.jsonl. The work is kept in runs/quality, and
a stopped study resumes. Tables and charts are written there. It exits with 1 if a claim fails.
"""

import argparse
import math
import sys
from pathlib import Path

import timing  # noqa: F401 - for the environment

import daemon_eval
from daemon_eval import Spec
from daemon_eval.reporting.charts import trade_offs

UNSEEN = "coherence:model=intfloat/e5-small-v2"
TUNED = "nucleus:p=[0.95,1],temperature=[0.925,0.95,0.975],tune=delta-ref"
PAPER = "daemon-paper:draws=4"
BASELINES = ["greedy", "top-k", "nucleus", "typical", "contrastive-search", "contrastive-decoding"]
DAEMONS = ["daemon:candidates=2", "daemon", "daemon:candidates=8", PAPER]
EVERY_ROW = [*BASELINES, TUNED, *DAEMONS, "daemon:fit-for=likelihood,candidates=25,draws=4"]
FEW_ROWS = ["nucleus", TUNED, "daemon"]
PARTS = {
    "wikitext": ("gpt2", "wikitext", 512, EVERY_ROW),
    "wikinews": ("gpt2", "wikinews", 512, EVERY_ROW),
    "gpt2-large": ("openai-community/gpt2-large", "wikitext", 128, FEW_ROWS),
    "smollm2": ("HuggingFaceTB/SmolLM2-135M-Instruct", "wikitext", 128, FEW_ROWS),
}
TOKENS = 128


def claims(results):
    """What the default must show, as far as the rows allow."""
    rows = {row.name: row for row in results.rows}
    ours, human = rows["daemon"], rows["reference"]
    baselines = [row for row in results.rows[1:] if row.fit is None]

    def value(row, metric="delta-ref"):
        return row.metrics[metric].value

    yield "at most 4 candidates", ours.generated_tokens <= 4 * TOKENS * ours.texts
    yield "under the human floor's 95th percentile", value(ours) < results.human_floor.p95
    rivals = [min(baselines, key=value)] if baselines else []
    for best in rivals:
        yield f"at most half the Δref of {best.name}", value(ours) <= value(best) / 2
    if PAPER in rows:
        rivals.append(rows[PAPER])
        pair = {"daemon", PAPER}
        (test,) = [c for c in results.comparisons if c.metric == "delta-ref" and {c.a, c.b} == pair]
        is_worse = value(ours) > value(rivals[-1]) and test.p < 0.05
        yield "not significantly above daemon-paper", not is_worse
    for rival in rivals if value(ours, "mauve") else ():
        # The seeds' spread alone, which is stricter than with the documents' noise too.
        noise = 2 * math.hypot(*(row.metrics["mauve"].spread for row in (ours, rival)))
        yield (
            f"MAUVE not below {rival.name}'s",
            value(ours, "mauve") >= value(rival, "mauve") - noise,
        )
    if "nucleus" in rows:
        own, other = (abs(value(x, UNSEEN) - value(human, UNSEEN)) for x in (ours, rows["nucleus"]))
        yield "nearer than nucleus under the unseen encoder", own < other
    if exact := rows.get(EVERY_ROW[-1]):
        gain = exact.perplexity.gain
        yield "the likelihood fit gains a nat", gain.value >= 1 and gain.low > 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--part", choices=PARTS, action="append")
    parser.add_argument("--fit-size", type=int, help="fewer fitting prompts")
    parser.add_argument("--eval-size", type=int, help="fewer evaluation prompts")
    parser.add_argument("--decoder", action="append", help="fewer rows; `daemon` is always one")
    arguments, failed = parser.parse_args(), False
    corpora = {
        "wikitext": str(Spec("wikitext", {"path": arguments.folder})),
        "wikinews": f"{arguments.folder}/wikinews.jsonl",
    }
    for part in arguments.part or PARTS:
        model, corpus, size, decoders = PARTS[part]
        out = Path("runs/quality") / part
        results = daemon_eval.run(
            model=model,
            data=corpora[corpus],
            decoders=[*(arguments.decoder or decoders), "daemon"],
            metrics=["default", UNSEEN],
            max_new_tokens=TOKENS,
            fit_size=arguments.fit_size or size,
            eval_size=arguments.eval_size or size,
            out=out,
        )
        daemon_eval.report(results, out=out / "table.md")
        for number, (_, chart) in enumerate(trade_offs(results)):
            (out / f"chart-{number}.svg").write_text(chart, encoding="utf-8")
        print(f"{part}\n{results}")
        for claim, holds in claims(results):
            print(f"{'holds' if holds else 'FAILS'}: {claim}")
            failed |= not holds
    return failed


if __name__ == "__main__":
    sys.exit(main())
