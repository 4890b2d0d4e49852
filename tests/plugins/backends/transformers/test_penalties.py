"""The penalties follow their definitions, in rows that are padded to one length."""

import random
from collections import Counter

import pytest
import torch
import transformers

import tiny
from daemon_eval import Request, Tokenizer
from daemon_eval_plugins.backends.transformers.logits import LogitsPipeline

TOKENIZER = Tokenizer(tiny.shared_tokenizer())
COLON, NEWLINE = (TOKENIZER.inner.encode(each)[0] for each in ":\n")
WRITTEN = 6


def histories():
    rng = random.Random(0)
    rows = [rng.choices([0, 7, 8, COLON], [6, 6, 3, 1], k=WRITTEN + 1 + n) for n in range(40)]
    return [*rows, [7, 8, 9] * 5, [7] * 12, [7, NEWLINE, 8, 9] * 3, [8, 9, COLON, 7, 7, 8, 9]]


def compare(expected, **rules):
    rows = histories()
    logits = 3 * torch.randn(len(rows), 400, generator=torch.Generator().manual_seed(0))
    width = max(map(len, rows))
    padded = torch.tensor([[-1] * (width - len(row)) + row for row in rows])
    pipeline = LogitsPipeline(Request(1, **rules), [], "cpu", [], TOKENIZER)
    ours = pipeline.adjust(logits, padded, 0, WRITTEN)
    theirs = [
        expected(torch.tensor([row]), x[None].clone()) for row, x in zip(rows, logits, strict=True)
    ]
    assert not torch.equal(ours, logits)
    torch.testing.assert_close(ours, torch.cat(theirs))


@pytest.mark.parametrize("penalty", [0.8, 1.3])
def test_the_repetition_penalty_is_that_of_transformers(penalty):
    compare(transformers.RepetitionPenaltyLogitsProcessor(penalty), repetition_penalty=penalty)


@pytest.mark.parametrize("size", [1, 2, 3, 9])
def test_no_repeat_ngram_is_that_of_transformers(size):
    compare(transformers.NoRepeatNGramLogitsProcessor(size), no_repeat_ngram=size)


@pytest.mark.parametrize("prompt", [False, True])
@pytest.mark.parametrize("window", [None, 3, 10])
def test_penalties_count_the_tokens_in_their_window(window, prompt):
    def expected(ids, scores):
        seen = ids[0, -(window or 99) :].tolist()
        for token in set(seen):
            scores[0, token] *= 1 / 1.2 if scores[0, token] > 0 else 1.2
        for token, count in Counter(seen if prompt else seen[-WRITTEN:]).items():
            scores[0, token] -= 0.7 + 0.3 * count
        return scores

    rules = {"repetition_penalty": 1.2, "presence_penalty": 0.7, "frequency_penalty": 0.3}
    compare(expected, penalty_window=window, penalize_prompt=prompt, **rules)


@pytest.mark.parametrize(
    ("base", "allowed", "window", "breakers"),
    [(1.75, 2, None, ":\n"), (1.1, 1, 9, ":\n"), (1.0, 3, None, ":"), (2.0, 2, None, "")],
)
def test_dry_penalises_the_longest_repeat_that_a_token_would_extend(
    base, allowed, window, breakers
):
    stops = {TOKENIZER.inner.encode(each)[0] for each in breakers}

    def expected(ids, scores):
        seen, longest = ids[0, -(window or 99) :].tolist(), {}
        for at, token in enumerate(seen):
            n = 0
            while n < at and seen[at - 1 - n] == seen[-1 - n] and seen[-1 - n] not in stops:
                n += 1
            longest[token] = max(n, longest.get(token, 0))
        for token, n in longest.items():
            if n >= allowed and token not in stops:
                scores[0, token] -= 0.8 * base ** (n - allowed)
        return scores

    rules = {"dry_base": base, "dry_allowed_length": allowed, "dry_window": window}
    compare(expected, dry=0.8, dry_breakers=tuple(breakers), **rules)
