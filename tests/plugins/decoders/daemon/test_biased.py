"""The sampler `biased` has biases on the topic, on ending, and on ending after a sentence."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch

import tiny
from daemon_eval import Step, TextMetric, UserError
from daemon_eval_plugins.decoders.daemon import topic
from daemon_eval_plugins.decoders.daemon.sentence_ends import has_ended_sentence, sentence_tables


@pytest.mark.parametrize(
    ("text", "has_ended"),
    [
        ("the ship.", True),
        ("the ship", False),
        ("the ship!", False),
        ("the ship. the", False),
        ("the ship 1.", False),
        ("the J.", False),
        ("the e.g.", False),
        ("the ship...", False),
        (".", False),
        ("", False),
    ],
)
def test_a_full_stop_ends_a_sentence_unless_it_follows_a_numeral_or_letter(
    tiny_folder, text, has_ended
):
    model = tiny.context(tiny_folder).model
    prompt, ids = model.tokenizer.encode(["the town", text])
    step = Step(None, torch.tensor([prompt + ids]), torch.tensor([[len(ids)]]))
    assert has_ended_sentence(step, sentence_tables(model)).item() == has_ended


@pytest.mark.parametrize("processors", [(), (lambda: lambda ids, scores: scores,)])
def test_a_text_is_drawn_and_scored_with_the_bias_after_sentences_alone(tiny_folder, processors):
    context = tiny.context(tiny_folder, 10)
    words, (eos,) = context.tokenizer, context.model.eos_ids
    [stop], [ship] = words.encode([".", " ship"])
    request = context.decoder("biased:sentence-end=15,temperature=0.8").request(context)
    # So that every text is made of these two. The prompt's own full stop does not count.
    request = replace(request, bias={stop: 14, ship: 15}, count=16, processors=processors)
    (drawn,) = context.sample(tiny.prompts("the town."), request)
    texts = [list(each.token_ids) for each in drawn]
    scored = context.backend.score(["the town."] * 16, texts, context.request, [request])
    for ids, each, likelihood in zip(texts, drawn, scored, strict=True):
        whole = [*ids, eos][:10]
        plain = tiny.plain_logprobs(tiny.model(), words.encode(["the town."])[0], whole)
        bias = torch.zeros_like(plain)
        bias[:, stop], bias[:, ship] = 14, 15
        bias[[at for at in range(2, len(whole)) if whole[at - 2 : at] == [ship, stop]], eos] = 15
        expected = tiny.total(((plain + bias) / 0.8).log_softmax(-1), whole)
        assert [each.proposal_logprob, *likelihood.under] == pytest.approx([expected] * 2, abs=1e-3)
        assert each.logprob == pytest.approx(tiny.total(plain, ids), abs=1e-3)
    ended = [ids for ids in texts if len(ids) < 10]
    assert len(ended) > 4 and all(len(ids) > 1 and ids[-1] == stop for ids in ended)


def test_the_topic_bias_is_added_to_the_logits_of_each_prompt(tiny_folder, encoder_folder):
    context = tiny.context(tiny_folder, 4)
    context = replace(context, request=replace(context.request, stop_at_eos=False))
    coherence = f"coherence:model={encoder_folder}"
    biased = context.decoder(f"biased:topic=30,temperature=0.8,coherence=({coherence})")
    prompts, request = (
        tiny.prompts("the old harbour of the town", "winter"),
        biased.request(context),
    )
    drawn = context.sample(prompts, replace(request, count=2))
    encoder, words = context.metric(coherence).encoder(context), context.tokenizer
    names = [
        words.inner.decode([n], skip_special_tokens=True).strip() for n in range(len(words.inner))
    ]
    is_word = np.array(list(map(bool, names)))
    tokens = encoder.embed([name for name in names if name])
    for prompt, group in zip(prompts, drawn, strict=True):
        bias = np.zeros(len(names))
        bias[is_word] = 30 * (tokens - tokens.mean(0)) @ encoder.embed([prompt.text])[0]
        bias[context.model.eos_ids] = -np.inf
        ids = group[1].token_ids
        plain = tiny.plain_logprobs(tiny.model(), words.encode([prompt.text])[0], ids)
        expected = tiny.total(((plain + torch.tensor(bias)) / 0.8).log_softmax(-1), ids)
        (scored,) = context.backend.score([prompt.text], [ids], context.request, [request])
        assert [group[1].proposal_logprob, scored.under[0]] == pytest.approx(
            [expected] * 2, abs=0.02
        )
        assert group[1].logprob == pytest.approx(tiny.total(plain, ids), abs=1e-3)
        assert abs(expected - tiny.total((plain / 0.8).log_softmax(-1), ids)) > 0.2


def test_a_bias_on_the_end_never_leaves_a_prompt_unanswered(tiny_folder):
    context, prompts = tiny.context(tiny_folder, 4), tiny.prompts("the ship", "winter")
    assert [x.text for x in context.decoder("biased:end=50").generate(prompts, context)] == ["", ""]
    sir = context.decoder("sir:proposal=biased:end=50,metrics=[length],mu=[0],candidates=2")
    picked = sir.generate(prompts, context)
    assert all(each.text and each.generated_tokens == 2 + 2 * 4 for each in picked)


@dataclass
class Mentions(TextMetric):
    """A metric that is its own encoder. To it, only one word is on any prompt's topic."""

    word: str = "ship"

    def score(self, texts, context):
        return [text.continuation.count(self.word) for text in texts]

    def encoder(self, context):
        return self

    def embed(self, texts):
        return np.tile([1.0, 0], (len(texts), 1))

    def embed_words(self, words):
        return np.array([[word == self.word, word != self.word] for word in words], dtype=float)


@pytest.fixture
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setattr(topic, "_folder", lambda: tmp_path)


def test_any_metrics_encoder_sets_the_topic_and_has_its_own_cache(tiny_folder, empty_cache):
    context = tiny.context(tiny_folder, 3)
    context.registry.adopt("metric", Mentions)
    for word in ("ship", "town"):
        biased = context.decoder(f"biased:topic=50,coherence=(Mentions:word={word})")
        (drawn,) = biased.generate(tiny.prompts("the"), context)
        assert drawn.text.replace(" ", "") == 3 * word


def test_a_metric_whose_encoder_is_only_an_option_cannot_set_the_topic(tiny_folder):
    @dataclass
    class Named(Mentions):
        encoder: str = "a name"

    context = tiny.context(tiny_folder, 3)
    context.registry.adopt("metric", Named)
    with pytest.raises(UserError, match="Named has no encoder"):
        context.decoder("biased:topic=1,coherence=Named").generate(tiny.prompts("the"), context)
