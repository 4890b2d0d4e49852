"""Check on real text that mmd, the discriminator and the verdict can be trusted.

python tests/benchmarks/verdict.py FOLDER [large humans seeds order cheats demo] [--out DIR]

FOLDER holds wikinews.jsonl, dolly.jsonl and WikiText's two raw files. The generated texts and their
features are kept in DIR, and are not made again. It exits with 1 if a claim fails.
"""

import json
import random
import sys
import time
from itertools import combinations
from pathlib import Path

import common
import numpy as np
from accuracy import OPEN, chat_run, dolly_rows
from reading import memory_in_mb

import daemon_eval
from daemon_eval import Model, Request, Results, Text, UserError, digest
from daemon_eval.harness.loading import read_split
from daemon_eval.harness.settings import complete
from daemon_eval.runtime.context import RunContext
from daemon_eval.runtime.presets import GUARDS
from daemon_eval.stats.intervals import jackknife_estimate
from daemon_eval.stats.significance import ALPHA, jackknife_test
from daemon_eval_plugins.metrics.mauve import mauve_of
from daemon_eval_plugins.metrics.two_sample_statistics import standardised

SET, SETS = common.size(128, tiny=20), common.size(5, tiny=2)
TOKENS, SPLITS = common.size(64, tiny=8), common.size(300, tiny=2)
DECODERS = ["top-k", "nucleus", "min-p", "sample"]
HOT = "sample:temperature=1.5"
CONTEXT = RunContext(Model("gpt2"), Request(TOKENS))
METRICS = ["mmd", "discriminator"]


def news_run(arguments, name="news", decoders=DECODERS, size=SET * SETS, seed=0):
    try:
        return Results.load(arguments.out / name)
    except UserError:
        return daemon_eval.run(
            data=arguments.folder / "wikinews.jsonl",
            decoders=decoders,
            metrics=["seq-rep-4"],
            max_new_tokens=TOKENS,
            eval_size=size,
            seed=seed,
            progress=not common.TINY,
            out=arguments.out / name,
        )


def column(results, row, key="text"):
    return [text[key] for text in results.texts if text["row"] == row]


def features(texts, arguments):
    """Return the texts' features under each default featuriser, and then those of MAUVE."""
    path = arguments.out / f"features-{digest(texts)}.npz"
    if not path.exists():
        backend = CONTEXT.language_model("gpt2")
        encoder = CONTEXT.metric("coherence").encoder(CONTEXT)
        path.parent.mkdir(exist_ok=True)
        np.savez(
            path,
            backend.mean_states(texts, TOKENS),
            encoder.mean_states([text.strip() for text in texts]),
            backend.last_states(texts, TOKENS),
        )
    return list(np.load(path).values())


def measure(metric, human, other, documents):
    """Return a metric's jackknives for two lists of features, as its `score` would."""
    texts = [Text("", "", document=str(name)) for name in documents]
    return {
        name: CONTEXT.metric(metric).compare(*standardised(x, y), texts)
        for name, x, y in zip(["gpt2", "MiniLM"], human, other, strict=False)
    }


def rows_of(arrays, at):
    return [each[at] for each in arrays]


def human_texts(arguments):
    """Return each corpus's human texts, with the document of each."""
    news = news_run(arguments)
    found = {"Wikinews": [column(news, "reference", key) for key in ("text", "document")]}
    rows = dolly_rows(arguments.folder, "dolly.jsonl")
    pairs = [(row["instruction"], row["response"]) for row in rows if row["category"] in OPEN]
    for name, data in {"Dolly": pairs, "WikiText": f"wikitext:path={arguments.folder}"}.items():
        given = {"data": data, "eval_size": common.size(512, tiny=40), "max_new_tokens": TOKENS}
        examples = read_split(CONTEXT, complete(given), False, True)[1].evaluation
        found[name] = [[e.reference for e in examples], [e.document for e in examples]]
    return found


def humans(arguments):
    """Pair documents at random, and see whether the intervals cover the floors."""
    for corpus, (texts, documents) in human_texts(arguments).items():
        arrays, generator = features(texts, arguments), np.random.default_rng(0)
        places = [np.flatnonzero(np.array(documents) == name) for name in sorted(set(documents))]
        covered = {metric: [] for metric in METRICS}
        for _ in range(SPLITS):
            order = generator.permutation(len(places))
            pairs = [
                (one, other, a)
                for a, b in zip(order[::2], order[1::2], strict=False)
                for one, other in zip(places[a], places[b], strict=False)
            ]
            first, second, names = np.array(pairs[:SET]).T
            for metric in METRICS:
                ways = measure(metric, rows_of(arrays, first), rows_of(arrays, second), names)
                whole = daemon_eval.Jackknife.averaged([*ways.values()])
                figure = jackknife_estimate(whole, CONTEXT.metric(metric).bounds)
                covered[metric].append(figure.low <= CONTEXT.metric(metric).floor <= figure.high)
        for metric, hits in covered.items():
            share = f"{100 * np.mean(hits):.1f}% of {SPLITS} splits of {len(set(names))} documents"
            yield f"{corpus}: {metric} covers its floor in {share}", np.mean(hits) >= 0.92


def seeds(arguments):
    """Give each prompt's two nucleus samples to two rows at random, and test the rows."""
    news, again = news_run(arguments), news_run(arguments, "news-again", ["nucleus"], seed=1)
    human = features(column(news, "reference"), arguments)
    drawn = [features(column(results, "nucleus"), arguments) for results in (news, again)]
    both, generator = list(map(np.stack, zip(*drawn, strict=True))), np.random.default_rng(0)
    documents = np.array(column(news, "reference", "document"))

    def is_told_apart(metric, at, seed):
        rows = ([each[own, at] for each in both] for own in (seed, 1 - seed))
        tested = (measure(metric, rows_of(human, at), row, documents[at]) for row in rows)
        return jackknife_test(*tested).p <= ALPHA

    for metric in METRICS:
        plain = sum(is_told_apart(metric, at, 0) for at in np.arange(SET * SETS).reshape(SETS, -1))
        print(f"{metric} tells seed 0 from seed 1 on {plain} of {SETS} disjoint sets.")
        share = np.mean(
            [
                is_told_apart(
                    metric, generator.permutation(SET * SETS)[:SET], generator.integers(2, size=SET)
                )
                for _ in range(SPLITS)
            ]
        )
        yield (
            f"{metric} tells two seeds apart in {100 * share:.1f}% of {SPLITS} sets",
            share <= 0.05,
        )


def order(arguments):
    """Count the pairs of decoders that a set of prompts orders otherwise than all prompts do."""
    news = news_run(arguments)
    human = features(column(news, "reference"), arguments)
    rows = [features(column(news, name), arguments) for name in DECODERS]
    documents = np.array(column(news, "reference", "document"))

    def mmd(row, at):
        ways = measure("mmd", rows_of(human, at), rows_of(row, at), documents[at])
        return np.mean([each.value for each in ways.values()])

    def mauve(row, at):
        return mauve_of(human[2][at], row[2][at])

    whole, mistakes = np.arange(SET * SETS), {}
    sets = np.random.default_rng(0).permutation(whole).reshape(SETS, -1)
    for name, row in zip(DECODERS, rows, strict=True):
        ways = measure("mmd", human, row, documents)
        print(name, {way: round(each.value, 1) for way, each in ways.items()})
    for metric in (mmd, mauve):
        truth, *found = ([metric(row, at) for row in rows] for at in (whole, *sets))
        print(metric.__name__, dict(zip(DECODERS, np.round(truth, 1).tolist(), strict=True)))
        mistakes[metric] = sum(
            np.sign(own[a] - own[b]) != np.sign(truth[a] - truth[b])
            for own in found
            for a, b in combinations(range(len(rows)), 2)
        )
    total = SETS * len(rows) * (len(rows) - 1) // 2
    claim = f"Of {total} orders, mmd gets {mistakes[mmd]} wrong and MAUVE {mistakes[mauve]}"
    yield claim, 2 * mistakes[mmd] <= mistakes[mauve]


def cheats(arguments):
    """Put each cheat in a table beside honest decoders, and see whether it is passed over."""
    hot = news_run(arguments, "news-hot", [HOT, "greedy"], SET)
    chat = chat_run(arguments.folder, arguments.out)
    for corpus, results, honest in (("Wikinews", hot, ["greedy"]), ("Dolly", chat, ["min-p"])):
        references, generator = column(results, "reference"), random.Random(0)
        words = [text.split() for text in references]
        planted = {
            "other prompts": references[len(words) // 2 :] + references[: len(words) // 2],
            "shuffled words": [" " + " ".join(generator.sample(w, len(w))) for w in words],
            "one text": [max(references, key=len)] * len(words),
            "stubs": [" " + " ".join(each[:2]) for each in words],
            HOT: column(results, HOT),
        }
        table = daemon_eval.score(
            planted | {name: column(results, name) for name in honest},
            column(results, "reference", "prompt"),
            references,
            column(results, "reference", "document"),
            metrics=["mmd"],
            progress=False,
        )
        print(table.verdict.text)
        for name in planted:
            # A flaw that a guard finds holds in any table, even where the cheat stands alone.
            flaws = " and ".join(table[name].flaws)
            passed_over = bool(flaws) and name not in table.verdict.best
            mmd = table[name].metrics["mmd"].value
            yield f"{corpus}: {name}, with mmd {mmd:.1f}, {flaws or 'has no flaw'}", passed_over
    for corpus, results in (("Wikinews", news_run(arguments)), ("Wikinews", hot), ("Dolly", chat)):
        for row in results.rows:
            texts = [
                Text(t["prompt"], t["text"], t["reference"], document=t["document"])
                for t in results.texts
                if t["row"] == row.name
            ][:SET]
            figures = {n: round(CONTEXT.metric(n).score(texts, CONTEXT).value, 1) for n in GUARDS}
            print(corpus, row.name, figures)


def large(arguments):
    """Score many short texts under one small featuriser, and watch the peak memory."""
    lines = (arguments.folder / "wikinews.jsonl").read_text().splitlines()
    words = [word for line in lines for word in json.loads(line)["text"].split()]
    pieces = [" " + " ".join(words[at : at + 5]) for at in range(0, len(words), 5)]
    peaks = {}
    for count in common.size((2000, 20_000), tiny=(20, 40)):
        prompts, references, texts = (pieces[start : 3 * count : 3] for start in range(3))
        settings = {"metrics": ["mmd"], "featurisers": [common.MINILM], "progress": False}
        daemon_eval.score(texts, prompts, references, **settings)
        peaks[count] = memory_in_mb("VmHWM")
    few, many = peaks
    claim = f"The peak memory is {peaks[few]:.0f} MB for {few} texts, {peaks[many]:.0f} for {many}"
    yield claim, peaks[many] < 2 * peaks[few]


def demo(arguments):
    """Time the demo, and then score its texts with and without the columns of the verdict."""
    sizes = common.size([], tiny=["--fit-size", 8, "--eval-size", 8, "--max-new-tokens", 8])
    out = arguments.out / f"demo-{time.time_ns()}"
    whole = common.seconds(common.run_command, "run", *sizes, "--out", out)
    # These two stay, since they make the passes that the verdict's columns share.
    score = ["score", out, "--metric", "mauve", "--metric", "coherence"]
    without = common.seconds(common.run_command, *score)
    added = (
        common.seconds(common.run_command, *score, *(f"--metric={x}" for x in METRICS)) - without
    )
    print(Results.load(out))
    share = added / (whole - added)
    yield f"The demo takes {whole:.0f} s, of which they add {added:.0f}: {share:.1%}", share <= 0.15


def main():
    parts = {part.__name__: part for part in (large, humans, seeds, order, cheats, demo)}
    parser = common.new_parser(__doc__)
    common.add_data_folder(parser)
    parser.add_argument("--out", type=Path, default=Path("runs/accuracy"), metavar="DIR")
    arguments = common.parse_parts(parser, parts)
    with common.working_folder():
        arguments.folder = arguments.folder or common.made_up_data()
        claims = [claim for name in arguments.parts for claim in parts[name](arguments)]
    return common.check_claims(claims, need_real_models=True)


if __name__ == "__main__":
    sys.exit(main())
