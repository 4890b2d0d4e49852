"""Compare DAEMON with the paper's recipe and every baseline, on prompts that none has seen.

python tests/benchmarks/quality.py FOLDER [--part wikitext] [--fit-size N] [--eval-size N]

FOLDER holds wiki.valid.raw, wiki.test.raw and wikinews.jsonl. The work is kept in runs/quality, and
a stopped study resumes. Tables and charts are written there. It exits with 1 if a claim fails.
"""

import math
import sys
from pathlib import Path

import common

import daemon_eval
from daemon_eval import Spec
from daemon_eval.reporting.charts import trade_offs

UNSEEN_ENCODER = f"coherence:model={common.E5}"
TUNED = "nucleus:p=[0.95,1],temperature=[0.925,0.95,0.975],tune=delta-ref"
PAPER = "daemon-paper:draws=4"
LIKELIHOOD = "daemon:fit-for=likelihood,candidates=25,draws=4"
BASELINES = ["greedy", "top-k", "nucleus", "typical", "contrastive-search", "contrastive-decoding"]
DAEMONS = ["daemon:candidates=2", "daemon", "daemon:candidates=8", PAPER, LIKELIHOOD]
EVERY_ROW = [*BASELINES, TUNED, *DAEMONS]
FEW_ROWS = ["nucleus", TUNED, "daemon"]
# A part has a model, a corpus, a number of prompts for each half of the split, and decoders.
PARTS = {
    "wikitext": ("gpt2", "wikitext", 512, EVERY_ROW),
    "wikinews": ("gpt2", "wikinews", 512, EVERY_ROW),
    "gpt2-large": (common.GPT2_LARGE, "wikitext", 128, FEW_ROWS),
    "smollm2": (common.SMOLLM2, "wikitext", 128, FEW_ROWS),
}
TOKENS = common.size(128, tiny=16)
# The paper's fit refuses a target of 0, and very short human texts repeat no words.
CONSTRAINTS = common.size(["default"], tiny=["diversity", "coherence", "exp-entropy"])


def claims(results):
    """Yield each claim for the default DAEMON that these rows can test, and whether it holds."""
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
        tests = {frozenset([c.a, c.b]): c.p for c in results.comparisons if c.metric == "delta-ref"}
        # A row that is not ranked is not tested either, so any difference then counts.
        p = tests.get(frozenset(["daemon", PAPER]), 0)
        yield "not significantly above daemon-paper", value(ours) <= value(rows[PAPER]) or p >= 0.05
    for rival in rivals if value(ours, "mauve") is not None else ():
        noise = 2 * math.hypot(*(row.metrics["mauve"].spread for row in (ours, rival)))
        yield (
            f"MAUVE not below {rival.name}'s",
            value(ours, "mauve") >= value(rival, "mauve") - noise,
        )
    if "nucleus" in rows:
        our_gap, their_gap = (
            abs(value(row, UNSEEN_ENCODER) - value(human, UNSEEN_ENCODER))
            for row in (ours, rows["nucleus"])
        )
        yield "nearer than nucleus under the unseen encoder", our_gap < their_gap
    if LIKELIHOOD in rows:
        gain = rows[LIKELIHOOD].perplexity.gain
        yield "the likelihood fit gains a nat", gain.value >= 1 and gain.low > 0


def run_part(part, folder, arguments):
    """Run one part, write its table and charts, and return its results."""
    model, corpus, prompts, decoders = PARTS[part]
    corpora = {
        "wikitext": str(Spec("wikitext", {"path": str(folder)})),
        "wikinews": folder / "wikinews.jsonl",
    }
    # MAUVE needs 100 texts and is slow, so under --tiny only one short part has enough for it.
    tiny_eval_size = 100 if part == "gpt2-large" else 12
    out = Path("runs/quality", part)
    results = daemon_eval.run(
        model=model,
        data=corpora[corpus],
        decoders=[*(arguments.decoder or decoders), "daemon"],
        metrics=["default", UNSEEN_ENCODER],
        constraints=CONSTRAINTS,
        max_new_tokens=TOKENS,
        fit_size=arguments.fit_size or common.size(prompts, tiny=16),
        eval_size=arguments.eval_size or common.size(prompts, tiny=tiny_eval_size),
        out=out,
        progress=not common.TINY,
    )
    daemon_eval.report(results, out=out / "table.md")
    for number, (_, chart) in enumerate(trade_offs(results)):
        (out / f"chart-{number}.svg").write_text(chart, encoding="utf-8")
    return results


def main():
    parser = common.new_parser(__doc__)
    common.add_data_folder(parser)
    parser.add_argument("--part", choices=PARTS, action="append")
    parser.add_argument("--fit-size", type=int, help="fewer fitting prompts")
    parser.add_argument("--eval-size", type=int, help="fewer evaluation prompts")
    parser.add_argument("--decoder", action="append", help="fewer rows; `daemon` is always one")
    arguments, failed = parser.parse_args(), False
    with common.working_folder():
        folder = arguments.folder or common.made_up_data()
        for part in arguments.part or PARTS:
            results = run_part(part, folder, arguments)
            print(f"{part}\n{results}")
            failed |= common.check_claims(claims(results), need_real_models=True)
    return failed


if __name__ == "__main__":
    sys.exit(main())
