"""Find which comparison of a reply with its human answer best tracks accuracy, across decoders.

python tests/benchmarks/accuracy.py FOLDER [--out DIR]

FOLDER holds dolly.jsonl and dolly_answers.jsonl. Eight decoders reply to the open questions of the
first, and to the short-answer questions of the second. The two runs are kept in DIR, and are not
made again. It exits with 1 if a claim fails.
"""

import json
import re
import sys
from collections import Counter
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import common
import numpy as np
from pandas import DataFrame
from rouge_score.rouge_scorer import RougeScorer
from sacrebleu import CHRF
from scipy.stats import ttest_rel

import daemon_eval
from daemon_eval import Results, Text, UserError
from daemon_eval.runtime.presets import REPLY_METRIC
from daemon_eval.stats.significance import ALPHA, holm
from daemon_eval_plugins.metrics.answer_matching import answer_words

OPEN = ("open_qa", "general_qa", "brainstorming", "creative_writing")
DECODERS = [
    "greedy",
    "nucleus:p=0.9,temperature=0.2",
    "min-p",
    "top-k:temperature=0.7",
    "top-k",
    "nucleus",
    "min-p:temperature=2",
    "sample:temperature=1.5",
]
# The number of a list's item ends no sentence.
SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\b\d\.)\s|\n")


def chat_run(data_folder, out):
    """Return the run of every decoder on Dolly's open questions, which is kept in `out`/chat."""
    return _run(data_folder, Path(out, "chat"), eval_size=common.size(128, tiny=8))


def questions_run(data_folder, out):
    """Return the run of the same decoders on the questions that have short answers."""
    pairs = [
        (row["prompt"], row["answer"]) for row in dolly_rows(data_folder, "dolly_answers.jsonl")
    ]
    size = common.size(122, tiny=8)
    return _run(data_folder, Path(out, "questions"), eval_data=pairs, eval_size=size)


def _run(data_folder, out, **settings):
    try:
        return Results.load(out)
    except UserError:
        rows = dolly_rows(data_folder, "dolly.jsonl")
    return daemon_eval.run(
        model=common.SMOLLM2,
        data=[(row["instruction"], row["response"]) for row in rows if row["category"] in OPEN],
        decoders=DECODERS,
        metrics=["seq-rep-4"],
        max_new_tokens=common.size(64, tiny=8),
        progress=not common.TINY,
        out=out,
        **settings,
    )


def dolly_rows(data_folder, name):
    """Read one of Dolly's files. With no folder, as under `--tiny`, make up rows like theirs."""
    if data_folder:
        with Path(data_folder, name).open(encoding="utf-8") as lines:
            return list(map(json.loads, lines))
    import tiny

    texts = [text.split() for text in tiny.documents(60, seed=len(name))]
    pairs = [(" ".join(text[:8]), " ".join(text[8:20]), text[8]) for text in texts]
    return [
        {"instruction": a, "response": b, "category": OPEN[0], "prompt": a, "answer": c}
        for a, b, c in pairs
    ]


def replies_of(results):
    """Return each decoder's texts, in the order of the prompts."""
    found = {row.name: [] for row in results.rows[1:]}
    for each in sorted(results.texts, key=lambda each: each["example"]):
        if each["row"] in found:
            found[each["row"]].append(Text(each["prompt"], each["text"], each["reference"]))
    return found


def candidates(context):
    """Return each measure by its name, as a function from texts to their values."""

    def each(measure):
        return lambda texts: [measure(text) for text in texts]

    def overlap(kind, *, new):
        def measure(text):
            asked = set(answer_words(text.prompt)) if new else ()
            reply, human = (
                Counter(word for word in answer_words(side) if word not in asked)
                for side in (text.continuation, text.reference)
            )
            total = human.total() if kind == "recall" else (reply.total() + human.total()) / 2
            return (reply & human).total() / total if total else 0

        return each(measure)

    def cosine(texts):
        embed = context.metric("coherence").encoder(context).embed
        replies, human = embed([t.continuation for t in texts]), embed([t.reference for t in texts])
        return [float(a @ b) for a, b in zip(replies, human, strict=True)]

    rouge, chrf = RougeScorer(["rougeL"]), CHRF()
    return {
        "word recall": overlap("recall", new=False),
        "word F1": overlap("F1", new=False),
        "word recall, without the prompt's": overlap("recall", new=True),
        "word F1, without the prompt's": overlap("F1", new=True),
        "ROUGE-L, from rouge-score": each(
            lambda t: rouge.score(t.reference, t.continuation)["rougeL"].fmeasure
        ),
        "chrF": each(lambda t: chrf.sentence_score(t.continuation, [t.reference]).score / 100),
        "embedding cosine": cosine,
    }


def controls(texts):
    """Return the texts with their replies altered in ways that a sound measure sees through."""
    others = texts[1:] + texts[:1]
    replies = {
        "first sentence": [SENTENCE_END.split(text.continuation.strip())[0] for text in texts],
        "padded": [
            f"{a.continuation} {b.continuation}" for a, b in zip(texts, others, strict=True)
        ],
        "other answers": [other.reference for other in others],
        "the prompt": [text.prompt for text in texts],
    }
    return {
        name: [replace(text, continuation=new) for text, new in zip(texts, own, strict=True)]
        for name, own in replies.items()
    }


def wins(values):
    """Return the (better, worse) pairs of decoders that paired tests separate, after Holm."""
    pairs = list(combinations(sorted(values, key=lambda name: -np.mean(values[name])), 2))
    p_values = np.nan_to_num([ttest_rel(values[a], values[b]).pvalue for a, b in pairs], nan=1)
    return {pair for pair, p in zip(pairs, holm(p_values), strict=True) if p <= ALPHA}


def kept(measure, texts):
    """Return the measure's mean under each control, as a percentage of its mean on the texts."""
    whole = np.mean(measure(texts)) or np.nan
    return {name: 100 * np.mean(measure(own)) / whole for name, own in controls(texts).items()}


def cuts_lost(measure, replies):
    """Count the decoders that score significantly worse with only each reply's first sentence."""
    both = (
        {"whole": measure(texts), "cut": measure(controls(texts)["first sentence"])}
        for texts in replies.values()
    )
    return sum(("whole", "cut") in wins(each) for each in both)


def study(measure, replies, accuracy):
    """Return a measure's row of the table, and its mean for each decoder."""
    values = {name: measure(texts) for name, texts in replies.items()}
    means, truth = ({name: np.mean(own[name]) for name in replies} for own in (values, accuracy))
    claimed, real = wins(values), wins(accuracy)
    row = {
        "r": DataFrame([means, truth]).T.corr().iloc[0, 1],
        "found": len(claimed & real),
        "extra": len(claimed - real),
        "reversed": sum(truth[better] <= truth[worse] for better, worse in claimed),
        "cuts lost": cuts_lost(measure, replies),
    }
    return row | kept(measure, replies[DECODERS[0]]), means


def main():
    parser = common.new_parser(__doc__)
    common.add_data_folder(parser)
    parser.add_argument("--out", default="runs/accuracy", help="the folder for the two runs")
    arguments = parser.parse_args()
    with common.working_folder():
        replies = replies_of(chat_run(arguments.folder, arguments.out))
        answers = replies_of(questions_run(arguments.folder, arguments.out))
        context = common.new_context(64)

        def built_in(spec):
            return lambda texts: context.metric(spec).checked_scores(texts, context)

        accuracy = {name: built_in("accuracy")(texts) for name, texts in answers.items()}
        table = {"accuracy": kept(built_in("accuracy"), answers[DECODERS[0]])}
        table["accuracy"]["cuts lost"] = cuts_lost(built_in("accuracy"), answers)
        means = {"accuracy": {name: np.mean(values) for name, values in accuracy.items()}}
        for name, measure in {**candidates(context), REPLY_METRIC: built_in(REPLY_METRIC)}.items():
            table[name], means[name] = study(measure, replies, accuracy)
    print((100 * DataFrame(means)).round(1).T.to_string())
    print(f"\nAccuracy separates {len(wins(accuracy))} pairs of decoders.")
    print(DataFrame(table).T.round(2).to_string())
    ours = table[REPLY_METRIC]
    claims = {
        "puts no decoder significantly behind one that is no more accurate": not ours["reversed"],
        "scores padded replies lower": ours["padded"] < 100,
        "scores human answers to other prompts lower": ours["other answers"] < 100,
    }
    return common.check_claims(
        ((f"{REPLY_METRIC} {claim}", holds) for claim, holds in claims.items()),
        need_real_models=True,
    )


if __name__ == "__main__":
    sys.exit(main())
