"""How often the profile finds a difference between two samples of human text, and its speed.

FOLDER holds wikinews.jsonl (field `text`) and dolly.jsonl (field `response`).
"""

import json
import random
import sys
import time

import common

from daemon_eval import Text
from daemon_eval.harness.profile import profiles
from daemon_eval.runtime.presets import PROFILE

WORDS = common.size(60, tiny=5)


def scored(documents):
    """Return each document's texts as the parts of records, with their traits."""
    context = common.new_context(WORDS)
    texts = [Text(document[0], text) for document in documents for text in document]
    columns = [context.metric(name).checked_scores(texts, context) for name in PROFILE]
    records = (
        {"text": text.continuation, "shown": dict(zip(PROFILE, values, strict=True))}
        for text, *values in zip(texts, *columns, strict=True)
    )
    return [[next(records) for _ in document] for document in documents]


def table(documents, prompts, per_document, seeds, rng):
    """Give the human row and each seed of another row their own random documents."""
    drawn = iter(rng.sample(documents, (1 + seeds) * prompts // per_document))
    return [
        {**text, "row": row, "example": number * per_document + at, "document": str(number)}
        for row in ["reference", *["other"] * seeds]
        for number in range(prompts // per_document)
        for at, text in enumerate(rng.sample(next(drawn), per_document))
    ]


def false_findings(name, documents, per_document, seeds):
    prompts, splits = common.size(256, tiny=16), common.size(200, tiny=2)
    with_gap = with_term = terms = 0
    for split in range(splits):
        records = table(documents, prompts, per_document, seeds, random.Random(split))
        gaps, *lists = vars(profiles(records, PROFILE)["other"]).values()
        with_gap += any(gap.significant for gap in gaps)
        with_term += any(lists)
        terms += sum(map(len, lists))
    print(
        f"{name}, {per_document} prompts a document, {seeds} seeds: of {splits} splits, "
        f"{with_gap} show a gap and {with_term} list a term ({terms} terms in all)",
        flush=True,
    )
    return max(with_gap, with_term) <= 0.1 * splits


def speed(news):
    count = common.size(20_000, tiny=20)
    texts = [record["text"] for document in news for record in document]
    started = time.process_time()
    documents = scored([[texts[at % len(texts)]] for at in range(count)])
    print(f"The traits of {count} texts take {time.process_time() - started:.1f} s of CPU time.")
    records = table(documents * 2, count, 1, 1, random.Random(0))
    started = time.process_time()
    profiles(records, PROFILE)
    print(f"Their profile takes {time.process_time() - started:.1f} s.")


def read(path, field):
    return [json.loads(line)[field] for line in path.read_bytes().splitlines()]


def main():
    parser = common.new_parser(__doc__)
    common.add_data_folder(parser)
    given = parser.parse_args().folder
    with common.working_folder():
        folder = given or common.made_up_data()
        articles = [text.split(" ") for text in read(folder / "wikinews.jsonl", "text")]
        news = scored(
            [
                [" ".join(words[at * WORDS : (at + 1) * WORDS]) for at in range(4)]
                for words in articles
                if len(words) >= 4 * WORDS
            ]
        )
        cases = [("Wikinews", news, 1, 1), ("Wikinews", news, 4, 1), ("Wikinews", news, 4, 3)]
        if given:
            replies = scored([[text] for text in read(folder / "dolly.jsonl", "response")])
            cases += [("Dolly", replies, 1, 1), ("Dolly", replies, 1, 3)]
        quiet = [false_findings(*case) for case in cases]
        speed(news)
    claim = "Human text shows a gap, or lists a term, in at most 10% of splits.", all(quiet)
    return common.check_claims([claim], need_real_models=True)


if __name__ == "__main__":
    sys.exit(main())
