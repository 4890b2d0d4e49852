"""The bias on ending where a sentence has just ended."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch

import tiny
from daemon_eval import Backend, UserError
from daemon_eval_plugins.backends.transformers.sentences import Sentences
from daemon_eval_plugins.decoders.daemon.search_space import Proposal, SearchSpace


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
    tokens = torch.tensor(model.tokenizer.encode([text]), dtype=torch.long)
    assert Sentences(model, torch.device("cpu")).ended(tokens)[0, -1] == has_ended


@pytest.mark.parametrize("processors", [(), (lambda: lambda ids, scores: scores,)])
def test_it_is_drawn_and_scored_with_the_bias_after_sentences_alone(tiny_folder, processors):
    context = tiny.context(tiny_folder, 10)
    words, (eos,) = context.tokenizer, context.model.eos_ids
    [stop], [ship] = words.encode([".", " ship"])
    request = context.decoder("biased:sentence-end=15,temperature=0.8").request(context)
    # So that every text is made of these two. The prompt's own full stop does not count.
    request = replace(request, bias={stop: 14, ship: 15}, count=16, processors=processors)
    request = replace(request, sentence_end=int(request.sentence_end))  # as a plugin may give it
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


@dataclass
class OnlyBias(Backend):
    abilities = frozenset({"sample", "bias"})

    def sample(self, prompts, request):
        raise NotImplementedError


def turned(context, position, **given):
    fixed = {"temperature": 1, "topic": None, "end": None, "sentence-end": None, **given}
    return SearchSpace(Proposal("sample", 1), fixed, context).at(np.array(position)).spec


def test_a_large_fitted_end_turns_it_too_unless_either_is_given(tiny_folder):
    context = tiny.context(tiny_folder)
    assert [turned(context, [strides]) for strides in (-4, 2, 4)] == [
        "biased:end=-6.0",
        "biased:end=3.0",
        "biased:end=6.0,sentence-end=9.0",
    ]
    assert turned(context, [4], **{"sentence-end": 0}) == "biased:end=6.0"
    assert turned(context, [], end=6) == "biased:end=6"


def test_a_backend_that_lacks_it_is_fitted_without_it_and_refuses_it(tiny_folder):
    context = replace(tiny.context(tiny_folder), backend_spec="OnlyBias")
    context.registry.adopt("backend", OnlyBias)
    assert turned(context, [4]) == "biased:end=6.0"
    with pytest.raises(UserError, match="the ability sentence_end"):
        context.decoder("daemon:sentence-end=9").sampler(context).check(context)
