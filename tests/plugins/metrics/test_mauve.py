"""MAUVE equals mauve-text's figure, and has an interval."""

import mauve
import numpy as np
import pytest

import daemon_eval
import tiny
from daemon_eval import Text

HUMAN = [*tiny.documents(60, 9, seed=1), *tiny.documents(60, 30, seed=2)]
OTHER = tiny.documents(120, 12, seed=3)


@pytest.fixture(scope="module")
def featuriser(tmp_path_factory):
    return tiny.save(tmp_path_factory.mktemp("gpt2"))  # mauve-text goes by the folder's name.


def estimate(featuriser, generated, human=HUMAN, seeds=1):
    context = tiny.context(featuriser, max_new_tokens=16)
    texts = [Text(str(n), *pair) for n, pair in enumerate(zip(generated, human, strict=True))]
    return context.metric(f"mauve:model={featuriser},seeds={seeds}").score(texts, context)


def test_mauve_equals_what_mauve_text_computes_from_text(featuriser):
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


def test_the_interval_repeats(featuriser):
    first, again = (estimate(featuriser, OTHER, seeds=3) for _ in range(2))
    assert first == again
    assert first.low < first.value < first.high


def test_the_uncertainty_covers_the_choice_of_texts(featuriser):
    """With few kinds of text, every k-means seed finds the same clusters."""
    kinds, random = tiny.documents(4, 9), np.random.default_rng(0)
    weights = np.array([4, 4, 1, 1]) / 10
    found = [
        estimate(featuriser, *(random.choice(kinds, 120, p=p) for p in (weights, weights[::-1])), 3)
        for _ in range(6)
    ]
    between_samples = np.std([each.value for each in found], ddof=1)
    assert between_samples / 2 < np.mean([each.spread for each in found]) < 3 * between_samples


def test_the_table_says_whose_features_published_figures_use():
    context = tiny.context()
    assert "gpt2-large" in context.metric("mauve").notes(context)[0]
    assert not context.metric("mauve:model=gpt2-large").notes(context)


def test_a_loop_past_the_featurisers_context_is_seen(featuriser):
    human = tiny.documents(100, 150)
    rows = {"same": [text + "." for text in human], "loop": [text + " a" * 40 for text in human]}
    spec, prompts = f"mauve:model={featuriser},seeds=1", list(map(str, range(100)))
    results = daemon_eval.score(rows, prompts, rows["same"], model=featuriser, metrics=[spec])
    assert results["loop"].metrics[spec].value < 10 < 90 < results["same"].metrics[spec].value


def test_a_long_reference_is_cut_to_the_limit_before_it_is_compared(featuriser):
    tokenizer = tiny.context(featuriser).tokenizer
    assert estimate(featuriser, [tokenizer.cut(text, 16) for text in HUMAN]).value == 100


def test_empty_texts_count_against_the_decoder(featuriser):
    assert estimate(featuriser, [text * (n % 2) for n, text in enumerate(HUMAN)]).value < 60


def test_too_few_texts_give_a_reason_and_no_figure(featuriser):
    found = estimate(featuriser, OTHER[:99], HUMAN[:99])
    assert found.value is None and "100 texts" in found.note


def test_simctgs_protocol_drops_short_pairs_and_cuts_the_rest(tmp_path):
    folder = tmp_path / "gpt2"
    tiny.model(n_positions=256).save_pretrained(folder)
    tiny.shared_tokenizer().save_pretrained(folder)
    human, generated = (
        tiny.documents(110, 150, seed=1),
        tiny.documents(100, 140, seed=2) + ["a"] * 10,
    )
    theirs = mauve.compute_mauve(
        p_text=human[:100],
        q_text=generated[:100],
        featurize_model_name=str(folder),
        max_text_length=128,
    )
    spec = f"mauve:model={folder},protocol=simctg"
    settings = {"model": folder, "backend": "transformers:dtype=bfloat16", "max_new_tokens": 5}
    results = daemon_eval.score(generated, human, human, metrics=[spec], **settings)
    exact = daemon_eval.score(
        generated,
        human,
        human,
        metrics=[spec],
        **settings | {"backend": "transformers:dtype=float32"},
    )
    assert results.columns == exact.columns  # The protocol fixes the precision.
    found = results["texts"].metrics[spec]
    assert (found.value, found.missing) == (pytest.approx(100 * theirs.mauve), 10)
