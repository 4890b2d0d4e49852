import mauve
import numpy as np
import pytest

import tiny
from daemon_eval import Text

HUMAN = [*tiny.documents(60, 9, seed=1), *tiny.documents(60, 30, seed=2)]
OTHER = tiny.documents(120, 12, seed=3)


@pytest.fixture(scope="module")
def featuriser(tmp_path_factory):
    return tiny.save(tmp_path_factory.mktemp("gpt2"))  # mauve-text goes by the folder's name


def estimate(featuriser, own, human=HUMAN, seeds=1):
    context = tiny.context(max_new_tokens=16)
    texts = [Text("", text, reference) for text, reference in zip(own, human, strict=True)]
    return context.metric(f"mauve:model={featuriser},seeds={seeds}").score(texts, context)


def test_it_equals_mauve_texts_own_path_from_text(featuriser):
    theirs = mauve.compute_mauve(
        p_text=HUMAN, q_text=OTHER, featurize_model_name=featuriser, max_text_length=16
    )
    assert theirs.mauve < 0.95
    assert estimate(featuriser, OTHER).value == pytest.approx(100 * theirs.mauve, abs=1e-6)


@pytest.mark.real
def test_gpt2s_features_are_mauve_texts(gpt2):
    from mauve.compute_mauve import get_features_from_input

    texts = [" The harbour froze in the winter of 1947, and the fleet stayed in.", "Yes."]
    theirs = get_features_from_input(None, None, texts, "gpt2", 8, -1, "p", 1)
    np.testing.assert_allclose(gpt2.last_states(texts, 8), theirs, atol=2e-3)


def test_the_spread_over_seeds_is_shown_and_repeats(featuriser):
    first, again = (estimate(featuriser, OTHER, seeds=3) for _ in range(2))
    assert first == again
    assert first.spread > 0 and first.low < first.value < first.high


def test_long_references_against_their_own_start(featuriser):
    tokenizer = tiny.context(featuriser).tokenizer
    assert estimate(featuriser, [tokenizer.cut(text, 16) for text in HUMAN]).value == 100


def test_empty_texts_count_against_the_decoder(featuriser):
    assert estimate(featuriser, [text * (n % 2) for n, text in enumerate(HUMAN)]).value < 60


def test_too_few_texts_give_a_reason_and_no_figure(featuriser):
    found = estimate(featuriser, OTHER[:99], HUMAN[:99])
    assert found.value is None and "100 texts" in found.note
