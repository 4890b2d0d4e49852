from itertools import permutations

import numpy as np
import pytest
import torch
import transformers

import daemon_eval
import tiny
from daemon_eval import Model, Text
from daemon_eval_plugins.backends.transformers.states import StateReader
from daemon_eval_plugins.metrics import two_sample_statistics as statistics
from daemon_eval_plugins.metrics.encoder import Encoder


def plain_mmd(x, y, documents, bandwidth):
    def k(a, b):
        return np.exp(-((a - b) ** 2).sum() / bandwidth)

    return np.mean(
        [
            k(x[i], x[j]) + k(y[i], y[j]) - k(x[i], y[j]) - k(x[j], y[i])
            for i, j in permutations(range(len(x)), 2)
            if documents[i] != documents[j]
        ]
    )


@pytest.mark.parametrize("entries", [30, 10**6], ids=["in blocks", "at once"])
def test_mmd_and_its_jackknife_follow_the_definition(entries, monkeypatch):
    monkeypatch.setattr(statistics, "_KERNEL_ENTRIES", entries)
    random, documents = np.random.default_rng(0), np.array(list("aabcccdefg"))
    x, y = random.normal(size=(10, 3)), random.normal(1, size=(10, 3))
    bandwidth = np.median([((a - b) ** 2).sum() for a, b in permutations(x, 2)])
    found = statistics.squared_mmd(x, y, documents)
    assert found.value == pytest.approx(plain_mmd(x, y, documents, bandwidth))
    for name, figure in found.without.items():
        kept = documents != name
        assert figure == pytest.approx(plain_mmd(x[kept], y[kept], documents[kept], bandwidth))


def test_the_classifier_learns_nothing_from_the_document_that_it_judges():
    random, documents = np.random.default_rng(0), np.repeat(np.arange(100), 4)
    human = random.normal(size=(400, 300))
    own_quirks = human + 5 * random.normal(size=(100, 300))[documents]
    assert 0.35 < statistics.human_picked(human, own_quirks, documents).mean() < 0.65
    assert statistics.human_picked(human, own_quirks + 3, documents).mean() > 0.95


def test_mean_states_are_those_of_a_plain_pass_and_cover_a_long_text(encoder_folder):
    module, short, long = tiny.model(n_layer=4), "the old ship", tiny.documents(1, 200)[0]
    backend = tiny.backend(module)
    ids = torch.tensor([tiny.shared_tokenizer().encode(short)])
    expected = module(ids, output_hidden_states=True).hidden_states[3][0].mean(0).detach()
    found = backend.mean_states([long, short, long + " a" * 30], 10**6)
    assert found[1] == pytest.approx(expected.numpy(), abs=1e-4)
    assert not np.allclose(found[0], found[2], atol=1e-3)

    inputs = transformers.AutoTokenizer.from_pretrained(encoder_folder)(short, return_tensors="pt")
    plain = transformers.AutoModel.from_pretrained(encoder_folder)
    expected = plain(**inputs, output_hidden_states=True).hidden_states[1][0].mean(0).detach()
    found = Encoder(Model(encoder_folder), "auto").mean_states([long, short])
    assert found[1] == pytest.approx(expected.numpy(), abs=1e-4)


@pytest.fixture
def scoring(tiny_folder, encoder_folder):
    return {"model": tiny_folder, "featurisers": [tiny_folder, encoder_folder], "progress": False}


def test_each_featuriser_has_a_figure_and_a_copy_of_the_references_is_at_the_floor(scoring):
    prompts, references, others = (tiny.documents(60, 8, seed) for seed in range(3))
    rows = {"copy": references, "human": others, "odd": [f"{x[:12]} {'!? ' * 4}" for x in others]}
    table = daemon_eval.score(
        rows, prompts, references, metrics=["mmd", "discriminator"], **scoring
    )
    for name, floor in (("mmd", 0), ("discriminator", 50)):
        copy, human, odd = (table[row].metrics[name] for row in rows)
        assert copy.value == pytest.approx(floor, abs=1e-3)
        assert human.low < floor < human.high < odd.low
        assert odd.low < odd.value  # This holds even if the classifier is always right.
        parts = table["odd"].parts[name]
        assert list(parts) == scoring["featurisers"]
        assert odd.value == pytest.approx(np.mean([each.value for each in parts.values()]))
        assert name not in table["odd"].standings and table["human"].standings[name] == "tied"


def test_passes_are_shared_with_mauve_and_coherence(scoring, encoder_folder, monkeypatch):
    calls = []
    for reader in (StateReader, Encoder):

        def counted(self, batch, plain=reader._pass):
            calls.append(type(self))
            return plain(self, batch)

        monkeypatch.setattr(reader, "_pass", counted)
    monkeypatch.setattr("daemon_eval_plugins.metrics.mauve._mauve", lambda *_: 50.0)
    prompts, references, texts = (tiny.documents(100, 5, seed) for seed in range(3))
    metrics = ["mmd", "discriminator", "coherence", f"mauve:model={scoring['model']}"]
    daemon_eval.score(
        texts, prompts, references, metrics=metrics, encoder=encoder_folder, **scoring
    )
    # Each model reads the references and the texts, and the encoder reads the prompts too.
    assert (calls.count(StateReader), calls.count(Encoder)) == (2, 3)


def test_too_few_documents_give_no_figure():
    texts = [Text("a", "b", "c", document=name) for name in "xyzx"]
    context = tiny.context()
    assert "there are 3" in context.metric("mmd").score(texts, context).note
