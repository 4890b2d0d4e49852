from collections import Counter

from daemon_eval import Document, Pair, digest
from daemon_eval.corpus.split import reservoir
from daemon_eval.corpus.split.partition import partition

LONG = "ab " * 400


def reservoir_of(rows):
    (only,) = partition(rows, 8, Counter(), halve=False)
    return only


def test_a_few_vast_documents_are_held_in_part_from_start_to_end(monkeypatch):
    monkeypatch.setattr(reservoir, "HELD_CHARACTERS", 50_000)
    held = reservoir_of(Document(str(n), document=f"source {n % 3}") for n in range(6000))
    assert held.is_sampled and len(held.documents()) == 3
    assert sum(len(document.rows) for document in held.documents()) <= 100
    for document in held.documents():
        assert {int(row.text) // 600 for row in document.rows} == set(range(10))


def test_documents_that_are_not_held_are_still_known(monkeypatch):
    pairs = [Pair(f"Prompt {n % 500}", f" {n}{LONG}") for n in range(1000)]
    every_document = reservoir_of(pairs).documents()
    monkeypatch.setattr(reservoir, "HELD_CHARACTERS", 1000)
    fitting = reservoir_of(pairs)
    assert (sum(map(fitting.has_copy_of, every_document)), len(fitting.documents())) == (500, 8)
    others = [Pair("Prompt 7", " new"), Pair(pairs[9].prompt, pairs[9].reference, {}, "a")]
    offered = reservoir_of([*others, Pair("New", " new")]).documents()
    assert [each.position for each in offered if not fitting.has_copy_of(each)] == [2]


def test_halves_ranks_and_ids_stay_those_that_saved_fits_rely_on():
    halves = partition([Document(f"text {n}") for n in range(40)], 8, Counter(), halve=True)
    ranked = sorted(range(40), key=digest)
    for side, half in enumerate(halves):
        dealt = [n for n in ranked if (n + int(digest("half", n // 2), 16)) % 2 == side]
        assert [each.id for each in half.documents()] == [digest(f"text {n}") for n in dealt]
