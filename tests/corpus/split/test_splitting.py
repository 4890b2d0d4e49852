import json
import random
from collections import Counter
from datetime import date

import pytest

from daemon_eval import Corpus, Document, Model, Pair, UserError
from daemon_eval.api.tokenizer import Tokenizer
from daemon_eval.corpus.memory import corpus_of
from daemon_eval.corpus.split import make_split, reservoir

WORDS = ["the", "of", "river", "lobsters", "unhurriedly", "café", "city,", "ran.\n", "don’t", "🙂"]  # noqa: RUF001


def prose(seed, words=200):
    return " ".join(random.Random(seed).choices(WORDS, k=words)).strip()


def texts(count, words=200, first=0):
    return [prose(seed, words) for seed in range(first, first + count)]


def documents(examples):
    return {example.document for example in examples}


def source_of(example, candidates):
    (index,) = [
        i for i, text in enumerate(candidates) if example.prompt + example.reference in text
    ]
    return index


pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def tokenizer():
    return Model("gpt2").tokenizer


@pytest.fixture
def split(tokenizer):
    def make(data, eval_data=None, fit=16, evaluate=16, tokenizer=tokenizer, **options):
        data, eval_data = (
            corpus_of(items) if isinstance(items, list) else items for items in (data, eval_data)
        )
        lengths = {"prompt_tokens": 8, "max_new_tokens": 24}
        return make_split(
            data, eval_data, tokenizer, fit_size=fit, eval_size=evaluate, **lengths, **options
        )

    return make


def word_prefix_tokenizer():
    """Make a tokenizer that, like Llama 2's, starts each text with a BOS token and a space."""
    from tokenizers import Tokenizer as Inner
    from tokenizers import models, pre_tokenizers, processors, trainers
    from transformers import PreTrainedTokenizerFast

    inner = Inner(models.BPE())
    inner.pre_tokenizer = pre_tokenizers.Metaspace()
    trainer = trainers.BpeTrainer(vocab_size=50, special_tokens=["<s>"], show_progress=False)
    inner.train_from_iterator(texts(4), trainer)
    inner.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    return Tokenizer(PreTrainedTokenizerFast(tokenizer_object=inner, bos_token="<s>"))


@pytest.mark.parametrize("bos", [0, 1])
def test_windows_are_exact_slices_that_start_at_words_and_never_overlap(split, tokenizer, bos):
    tokenizer = word_prefix_tokenizer() if bos else tokenizer
    corpus = texts(10, words=1000)
    result = split(corpus, fit=100, evaluate=100, tokenizer=tokenizer)
    covered = Counter()
    for example in result.fit + result.evaluation:
        context, reference = tokenizer.encode_pair(example.prompt, example.reference)
        assert (len(context), len(reference)) == (8 + bos, 24)
        index = source_of(example, corpus)
        window = example.prompt + example.reference
        start = corpus[index].index(window)
        assert start == 0 or corpus[index][start - 1].isspace()
        covered.update((index, at) for at in range(start, start + len(window)))
    assert max(covered.values()) == 1
    assert (len(result.fit), len(result.evaluation), result.pairs) == (100, 100, False)


@pytest.mark.parametrize(
    "words",
    [
        ["東京", "は", "鬱蒼", "たる", "森", "。"],
        ["น้ำ", "ที่", "กิน", "ไป", "มา"],
        ["냇물 ", "이 ", "a "],
    ],
)
def test_other_scripts_are_cut_between_characters(split, tokenizer, words):
    corpus = ["".join(random.Random(seed).choices(words, k=300)) for seed in range(8)]
    result = split(corpus)
    assert len(result.fit) == len(result.evaluation) == 16
    for example in result.fit + result.evaluation:
        assert any(example.prompt + example.reference in text for text in corpus)
        assert not {example.prompt[0], example.reference[0]} & set("้ี่ิ")
        ids = tokenizer.encode_pair(example.prompt, example.reference)
        assert list(map(len, ids)) == [8, 24]


def test_examples_are_drawn_evenly_from_documents_and_from_all_over_each(split):
    corpus = [prose(0, 20_000), *texts(39, words=2000, first=1)]
    result = split(corpus, fit=40, evaluate=40)
    assert not documents(result.fit) & documents(result.evaluation)
    for side in (result.fit, result.evaluation):
        assert len(documents(side[:20])) == 20
        assert set(Counter(example.document for example in side).values()) == {2}
    sources = [(corpus[source_of(e, corpus)], e) for e in result.fit + result.evaluation]
    quarters = Counter(4 * text.index(e.prompt + e.reference) // len(text) for text, e in sources)
    assert min(quarters[quarter] for quarter in range(4)) >= 10


def test_only_the_text_that_is_drawn_from_is_tokenised(split, tokenizer):
    class Counting(Tokenizer):
        characters = 0

        def spans(self, texts):
            self.characters += sum(map(len, texts))
            return super().spans(texts)

    counting, corpus = Counting(tokenizer.inner), texts(2000)
    split(corpus, tokenizer=counting)
    assert 0 < counting.characters < sum(map(len, corpus)) / 10


def test_a_side_does_not_depend_on_the_sizes(split):
    corpus = texts(20)
    both = split(corpus)
    assert split(corpus, evaluate=0).fit == both.fit
    assert split(corpus, fit=0).evaluation == both.evaluation
    assert split(corpus, fit=0).fit == []
    assert split(corpus, fit=30, evaluate=9).fit[:16] == both.fit


def test_editing_evaluation_documents_leaves_the_fit_alone(split):
    corpus = texts(20)
    before = split(corpus)
    held_out = {source_of(example, corpus) for example in before.evaluation}
    fitted = corpus[source_of(before.fit[0], corpus)]
    edits = dict(zip(held_out, [fitted, "short", "short", *texts(7, 900, first=50)], strict=True))
    after = split([edits.get(index, text) for index, text in enumerate(corpus)])
    assert after.fit == before.fit
    assert not documents(after.fit) & documents(after.evaluation)
    assert after.skipped == {"duplicate": 2, "too short": 1}


def test_editing_evaluation_references_leaves_the_fit_alone(split):
    pairs = {f"Prompt {i}": f" reply {i}" for i in range(60)}
    before = split(list(pairs.items()))
    edits = {e.prompt: " other" if i % 4 else "" for i, e in enumerate(before.evaluation)}
    after = split(list((pairs | edits).items()))
    assert after.fit == before.fit
    assert after.skipped == {"empty": 4}


def test_empty_rows_and_windows_line_ends_change_nothing(split):
    corpus = texts(20)
    messy = split([row for text in corpus for row in (text.replace("\n", "\r\n"), " ")])
    assert (messy.fit, messy.evaluation) == (split(corpus).fit, split(corpus).evaluation)
    assert messy.skipped == {"empty": 20}


def test_overlap_is_removed_from_evaluation_only(split):
    data = texts(10)
    result = split(data, texts(14, first=6))
    assert result.fit == split(data, texts(10, first=100)).fit
    assert result.skipped == {"also in fitting": 4}
    assert {source_of(example, texts(20)) for example in result.evaluation} == set(range(10, 20))


def test_a_corpus_may_bring_its_own_evaluation_split(split):
    class TwoSplits(Corpus):
        def read(self):
            return map(Document, texts(10))

        def read_held_out(self):
            return map(Document, texts(10, first=10))

    expected = split(texts(10), texts(10, first=10))
    assert split(TwoSplits()) == expected
    assert split(texts(10), TwoSplits()) == expected


def test_the_same_text_twice_is_refused_unless_nothing_is_fitted(split):
    with pytest.raises(UserError, match="10 also in fitting"):
        split(texts(10), texts(10))
    assert len(split(texts(10), texts(10), fit=0).evaluation) == 16


def test_a_saved_fits_documents_stay_out_even_in_another_file_or_when_text_is_short(split):
    saved = documents(split(texts(20), evaluate=0).fit)
    result = split(texts(30)[::-1], fit=0, evaluate=190, exclude=saved)
    assert len(result.evaluation) == 190
    assert "took" in result.notes[0]
    assert not documents(result.evaluation) & saved


def test_one_long_text_is_divided_into_blocks(split):
    book = prose(0, 8000)
    result = split([book])
    assert len(documents(result.fit)) == len(documents(result.evaluation)) == 16
    assert not documents(result.fit) & documents(result.evaluation)
    assert "blocks" in result.notes[0]
    assert split([book], fit=0, exclude=documents(result.fit)).evaluation == result.evaluation


@pytest.mark.parametrize("others", [3, 12])
def test_a_text_is_known_again_however_it_is_divided(split, others):
    book = prose(0, 8000)
    library = [book, *texts(others, words=1000, first=1)]
    saved = documents(split([book]).fit)
    for result in (split([book], library), split(library, fit=0, exclude=saved)):
        assert 0 not in {source_of(example, library) for example in result.evaluation}


def test_named_rows_are_one_document(split):
    rows = [Document(text, document=f"article {i % 6}") for i, text in enumerate(texts(30))]
    result = split(rows)
    articles = [{source_of(e, texts(30)) % 6 for e in s} for s in (result.fit, result.evaluation)]
    assert sorted(map(len, articles)) == [3, 3]
    assert not articles[0] & articles[1]


@pytest.mark.parametrize(("fit", "evaluate"), [(30, 10), (10, 30), (40, 0), (0, 40)])
def test_a_half_that_is_too_small_borrows_documents(split, fit, evaluate):
    result = split([(f"Prompt {i}", " reply") for i in range(40)], fit=fit, evaluate=evaluate)
    assert (len(result.fit), len(result.evaluation)) == (fit, evaluate)
    assert len(documents(result.fit + result.evaluation)) == 40


def test_too_little_text_is_noted_or_refused_with_a_remedy(split):
    pairs = [(f"Prompt {i}", " reply") for i in range(40)]
    result = split(pairs, fit=None, evaluate=None)
    assert len(result.fit) == len(result.evaluation) == 20
    assert "only 20 examples for fitting" in result.notes[0]
    with pytest.raises(UserError, match=r"needs 35 examples.*lower --eval-size to 24"):
        split(pairs, evaluate=35)
    with pytest.raises(UserError, match=r"needs 8 examples.*gives 5 from 5"):
        split(pairs[:10], fit=None, evaluate=None)
    with pytest.raises(UserError, match=r"8 \+ 24 tokens.*20 too short.*--max-new-tokens"):
        split(texts(20, words=5))
    with pytest.raises(UserError, match="gives 0 from 0"):
        split([])
    with pytest.raises(UserError, match="at least 2 documents"):
        split([(f"Prompt {i % 2}", f" reply {i}") for i in range(100)])


def test_pairs_keep_the_prompt_cut_the_reference_and_number_repeats(split, tokenizer):
    rows = [(prose(i, 50), " " + prose(100 + j)) for i in range(16) for j in (0, 1, 1)]
    result = split(rows, fit=None, evaluate=None)
    assert result.pairs
    assert result.skipped == {"duplicate": 16}
    for side in (result.fit, result.evaluation):
        assert [example.repeat for example in side] == [0] * 8 + [1] * 8
        assert len({example.as_prompt().id for example in side}) == 16
        for example in side:
            assert any(p == example.prompt and r.startswith(example.reference) for p, r in rows)
            assert 22 <= len(tokenizer.encode([example.reference])[0]) <= 24


def test_a_few_references_that_finish_a_word_get_no_space(split, tokenizer):
    result = split([(f"{i} unbeliev", " reply" if i % 4 else "able") for i in range(40)])
    assert "able" in {example.reference for example in result.fit + result.evaluation}
    assert result.spaced(tokenizer, 24) == result


def test_columns_become_plain_data(split):
    import numpy as np

    columns = {"day": date(2020, 1, 2), "gap": float("nan"), "tags": np.arange(2), "raw": b"x"}
    example = split([Pair(f"Prompt {i}", " reply", columns) for i in range(40)]).fit[0]
    expected = {"day": "2020-01-02", "gap": None, "tags": [0, 1], "raw": None}
    assert json.loads(json.dumps(example.columns, allow_nan=False)) == expected


def test_a_corpus_too_large_to_hold_gives_the_same_examples(split, monkeypatch):
    corpus = texts(400)
    whole = split(corpus)
    monkeypatch.setattr(reservoir, "HELD_CHARACTERS", 40_000)
    sampled = split(corpus)
    assert (sampled.fit, sampled.evaluation) == (whole.fit, whole.evaluation)
    assert "sample" in sampled.notes[0]
    assert max(source_of(example, corpus) for example in sampled.fit) > 300


def test_mixed_kinds_are_refused(split):
    with pytest.raises(UserError, match="mixes documents"):
        split([Document("a"), Pair("b", " c")])
    with pytest.raises(UserError, match="same kind"):
        split(texts(10), [("a", " b")])


def test_a_row_with_half_a_character_is_skipped_and_counted(split):
    assert split([*texts(20), "cut \ud83d"]).skipped == {"with half a character": 1}


def test_the_columns_that_were_read_are_named(split):
    rows = [{"Prefix": f"p{n}", "response": " the ship", "text": "both"} for n in range(40)]
    assert "the prompt from 'Prefix', the reference from 'response'" in split(rows).notes[-1]


def test_a_references_reasoning_is_left_out(split):
    found = split([(f"p{n}", "<think>So.</think>the ship") for n in range(40)])
    assert {example.reference for example in found.evaluation} == {"the ship"}
