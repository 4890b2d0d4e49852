"""Compare `daemon` with tuned baselines, on prompts that none of them has seen.

python tests/benchmarks/quality.py FOLDER [dolly] [wikitext] [wikinews] [--out DIR]

FOLDER holds wiki.valid.raw, wiki.test.raw, wikinews.jsonl, dolly.jsonl and dolly_answers.jsonl. The
work is kept in DIR, and a stopped study resumes. It exits with 1 if a claim fails.
"""

import math
import sys
from dataclasses import replace
from pathlib import Path

import common
from accuracy import OPEN, dolly_rows

import daemon_eval
from daemon_eval import SavedFit, Spec
from daemon_eval.harness.loading import open_context, read_split
from daemon_eval.harness.settings import complete

PARTS = ["dolly", "wikitext", "wikinews"]
FIT_SIZES = {"dolly": 1280, "wikitext": 1536, "wikinews": 2048}  # WikiText has few more.
METRICS = [
    *("mmd", "discriminator", "seq-rep-4", "tok-rep-32"),
    *("coherence", "diversity", "exp-entropy", "delta-ref"),
]
# SmolLM2's card recommends these settings, though its generation config is greedy.
MODEL_CARD = "nucleus:p=0.9,temperature=0.2,label=model-card"
BRIEF = "Answer in a few short, plain sentences, with no lists and no preamble."
GRIDS = common.size(
    {
        "chat": "sample:temperature=[0.5,0.8,1],min-p=[0.04,0.15],repetition-penalty=[1,1.1]",
        "documents": "sample:temperature=[0.85,0.9,0.95,1],top-p=[0.95,1]",
    },
    tiny=dict.fromkeys(["chat", "documents"], "sample:temperature=[0.9,1]"),
)
TABLE = {
    "metrics": METRICS,
    "eval_size": common.size(256, tiny=12),
    "seeds": common.size(3, tiny=1),
}


def settings_of(part, folder):
    """Return the model, the data and the length of one part."""
    shared = {"max_new_tokens": common.size(96, tiny=12), "progress": not common.TINY}
    if part == "dolly":
        rows = [row for row in dolly_rows(folder, "dolly.jsonl") if row["category"] in OPEN]
        pairs = [(row["instruction"], row["response"]) for row in rows]
        return {**shared, "model": common.SMOLLM2, "data": pairs}
    folder = folder or Path("data")
    wikitext = str(Spec("wikitext", {"path": str(folder)}))
    return {**shared, "data": wikitext if part == "wikitext" else folder / "wikinews.jsonl"}


def fitted(part, settings, file):
    """Fit `daemon` with its defaults, unless that has been done."""
    if not file.exists():
        size = common.size(FIT_SIZES[part], tiny=16)
        daemon_eval.fit(**settings, fit_size=size, out=file)
    return SavedFit.load(file)


def perplexities(saved, settings):
    """Return the perplexity of the held-out texts under the base model and the untruncated fit."""
    given = complete({**settings, "eval_size": TABLE["eval_size"]})
    context, split = read_split(open_context(given), given, False, True, saved.documents)
    parameters = {**saved.fit.parameters, "proposal": "sample", "keeps_answers": False}
    decoder = context.decoder("daemon").with_fit({**parameters, "candidates": 1}, context)
    found = decoder.log_probability(split.evaluation, [], context)
    tokens = sum(each.tokens for each in found)
    return [math.exp(-sum(getattr(x, name) for x in found) / tokens) for name in ("base", "bound")]


def tables(part, folder, settings, fit_file, out):
    """Run and print the part's rows. Return the results with `daemon`, and all the baselines."""
    ours = str(Spec("daemon", {"fit": str(fit_file), "label": "daemon"}))
    table = {**settings, **TABLE, "fit_size": common.size(128, tiny=16)}
    if part != "dolly":
        decoders = [ours, "nucleus", GRIDS["documents"]]
        results = daemon_eval.run(**table, decoders=decoders, tune="verdict", out=out / part)
        print(results)
        return results, results.rows[2:]
    questions = dolly_rows(folder, "dolly_answers.jsonl")
    table["answers"] = [(row["prompt"], row["answer"]) for row in questions][
        : common.size(None, tiny=8)
    ]
    decoders = [ours, MODEL_CARD, GRIDS["chat"]]
    plain = daemon_eval.run(**table, decoders=decoders, tune="verdict", out=out / part)
    brief = daemon_eval.run(
        **table, decoders=[MODEL_CARD, "min-p"], system=BRIEF, out=out / "brief"
    )
    rows = [replace(row, name=f"{row.name}, asked to be brief") for row in brief.rows[1:]]
    print(plain, brief, sep="\n")
    return plain, [*plain.rows[2:], *rows]


def claims(part, results, baselines, saved, base_perplexity, perplexity):
    """Yield each claim for the default `daemon`, with its figures, and whether it holds."""
    ours, human = results["daemon"], results["reference"]

    def value(row, metric):
        return row.metrics[metric].value

    yield "it takes one candidate", saved.fit.parameters["candidates"] == 1
    figures = f"{base_perplexity:.2f} to {perplexity:.2f}"
    yield f"perplexity falls by 10% ({figures})", perplexity <= 0.9 * base_perplexity
    if part == "dolly":
        least = value(results["model-card"], "accuracy") - 5
        yield "its accuracy is within 5 points of model-card's", value(ours, "accuracy") >= least
        accurate = [row for row in baselines if value(row, "accuracy") >= least]
        best = min(accurate, key=lambda row: value(row, "mmd"))
        yield (
            f"its mmd is at most half that of {best.name}",
            2 * value(ours, "mmd") <= value(best, "mmd"),
        )
        shares = f"{ours.cut_off:.0f}% and {human.cut_off:.0f}%"
        is_near = abs(ours.cut_off - human.cut_off) <= 10
        yield f"its share cut off is within 10 points of the humans' ({shares})", is_near
        return
    floor = results.human_floor.p95
    yield (
        f"its Δref is under the floor's 95th percentile ({floor:.2f})",
        value(ours, "delta-ref") < floor,
    )
    for name, own in ours.parts["mmd"].items():
        best = min(row.parts["mmd"][name].value for row in baselines)
        figures = f"{own.value:.1f} and {best:.1f}"
        yield f"under {name}, its mmd is at most half the best ({figures})", 2 * own.value <= best


def main():
    parser = common.new_parser(__doc__)
    common.add_data_folder(parser)
    parser.add_argument("--out", type=Path, default=Path("runs/quality"))
    arguments, failed = common.parse_parts(parser, PARTS), False
    with common.working_folder():
        if not arguments.folder:
            common.made_up_data()
        arguments.out.mkdir(parents=True, exist_ok=True)
        for part in arguments.parts:
            settings, file = settings_of(part, arguments.folder), arguments.out / f"{part}.json"
            saved = fitted(part, settings, file)
            print(part)
            rows = tables(part, arguments.folder, settings, file, arguments.out)
            found = claims(part, *rows, saved, *perplexities(saved, settings))
            failed |= common.check_claims(found, need_real_models=True)
    return failed


if __name__ == "__main__":
    sys.exit(main())
