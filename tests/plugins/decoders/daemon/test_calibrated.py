"""A one-candidate fit learns from human text, and is a sampler wherever one is taken."""

import json
import math
import random
from dataclasses import replace

import pytest
import torch

import daemon_eval
import tiny
from daemon_eval import Example, SavedFit, UserError
from daemon_eval_plugins.decoders.daemon import fitting as fit_data
from daemon_eval_plugins.decoders.daemon.tilt import unpack

FAVOURITES = ["ship", "town", "winter", "harbour"]


def pairs(count, seed=0):
    """People answer with three of four words, which the random model does not expect."""
    choose = random.Random(seed).choices
    prompts = tiny.documents(count, words=4, seed=seed)
    return [(prompt, " " + " ".join(choose(FAVOURITES, k=3))) for prompt in prompts]


def fitted(folder, decoder="daemon:candidates=1", count=128, **given):
    settings = {"constraints": ["tok-rep-8"], "max_new_tokens": 8, "progress": False} | given
    return daemon_eval.fit(decoder, model=folder, data=pairs(count), **settings)


@pytest.fixture(scope="module")
def saved(tiny_folder, tmp_path_factory):
    file = tmp_path_factory.mktemp("fit") / "fit.json"
    fitted(tiny_folder, out=file)
    return SavedFit.load(file)


def sampler_of(saved, folder):
    context = tiny.context(folder, 8)
    return context.decoder("daemon").with_fit(saved.fit.parameters, context), context


def gain_per_token(saved, folder):
    sampler, context = sampler_of(saved, folder)
    examples = [Example(*pair, "") for pair in pairs(64, seed=1)]
    found = sampler.log_probability(examples, [], context)
    assert all(each.estimate == each.bound for each in found)
    return sum(each.bound - each.base for each in found) / sum(each.tokens for each in found)


def test_it_writes_what_people_write_and_makes_new_human_text_likelier(saved, tiny_folder):
    assert saved.fit.parameters["candidates"] == 1 and saved.fit.effective_sample_size is None
    assert gain_per_token(saved, tiny_folder) > 2
    words = "".join(daemon_eval.generate(tiny.documents(64, words=4, seed=2), saved)).split()
    assert sum(word in FAVOURITES for word in words) > 0.1 * len(words)


@pytest.mark.real
@pytest.mark.slow
def test_with_little_human_text_it_stays_near_the_base_model():
    settings = {"constraints": "tok-rep-8", "metrics": "tok-rep-8", "max_new_tokens": 16}
    decoder = "daemon:candidates=1,temperature=1,repetition=0"
    row = daemon_eval.run(decoders=decoder, fit_size=8, eval_size=64, progress=False, **settings)
    assert abs(row.rows[1].perplexity.gain.value) / 16 < 0.03


def test_a_text_is_scored_with_the_probability_that_it_was_drawn_with(saved, tiny_folder):
    sampler, context = sampler_of(saved, tiny_folder)
    prompts = ["the ship", "the old harbour of the town in winter"]
    drawn = sampler.generate(tiny.prompts(*prompts), context)
    ids, request = [each.token_ids for each in drawn], sampler.request(context)
    scored = context.backend.score(prompts, ids, context.request, [request])
    assert [each.under[0] for each in scored] == pytest.approx(
        [each.proposal_logprob for each in drawn], abs=1e-3
    )


def test_it_is_a_logits_processor_for_generate(saved, tiny_folder):
    sampler, context = sampler_of(saved, tiny_folder)
    prompts, words = ["the ship", "the old harbour of the town"], tiny.shared_tokenizer()
    inputs = words(prompts, return_tensors="pt", padding=True, padding_side="left")
    options = daemon_eval.generate_kwargs(saved, inputs.attention_mask, model=tiny_folder)
    torch.manual_seed(0)
    output = tiny.model().generate(
        **inputs, **options, max_new_tokens=2, output_scores=True, return_dict_in_generate=True
    )
    ids = output.sequences[:, -2:]
    taken = torch.stack(output.scores, 1).gather(2, ids[..., None]).sum((1, 2))
    request = replace(sampler.request(context), max_new_tokens=2)
    scored = context.backend.score(prompts, ids.tolist(), request, [request])
    assert taken.tolist() == pytest.approx([each.under[0] for each in scored], abs=1e-3)


def test_it_holds_at_another_length_and_a_fit_with_more_candidates_does_not(saved, tiny_folder):
    assert daemon_eval.generate("the ship", saved, max_new_tokens=40)
    several = fitted(tiny_folder, "daemon:candidates=2", count=16)
    with pytest.raises(UserError, match="holds for --max-new-tokens 8, not 4"):
        daemon_eval.generate("the ship", several, max_new_tokens=4)


def test_damaged_weights_are_named(saved):
    tilt = {**saved.fit.parameters["tilt"], "seen": saved.fit.parameters["tilt"]["seen"][:-40]}
    damaged = replace(saved.fit, parameters={**saved.fit.parameters, "tilt": tilt})
    with pytest.raises(UserError, match="weights in this fit are damaged"):
        daemon_eval.generate("the ship", replace(saved, fit=damaged))


PLUGIN = """
from daemon_eval import TokenFeature, hookimpl

class IsShip(TokenFeature):
    def fit_tables(self, counts, context):
        marks = counts * 0
        marks[context.tokenizer.encode([" ship"])[0]] = 1
        return {"marks": marks}

    def values(self, step, tokens, tables):
        return tables["marks"][tokens.ids][..., None]

class Flat(TokenFeature):
    def values(self, step, tokens, tables):
        return tokens.log_ratios

@hookimpl
def register_features(register):
    register("is-ship", IsShip)
    register("flat", Flat)
"""


def test_a_plugin_adds_a_feature_whose_weight_is_fitted(tiny_folder, tmp_path):
    (plugin := tmp_path / "mine.py").write_text(PLUGIN)
    mine = fitted(tiny_folder, "daemon:features=is-ship,candidates=1", plugins=[plugin])
    assert list(mine.fit.parameters["tilt"]) == ["is-ship"]
    assert unpack(mine.fit.parameters["tilt"]["is-ship"])["weights"].item() > math.log(2)
    with pytest.raises(UserError, match="feature 'is-ship'"):
        daemon_eval.generate("the ship", mine)
    with pytest.raises(UserError, match=r"flat \(from .*mine.py\) must give its values"):
        fitted(tiny_folder, "daemon:features=flat", plugins=[plugin])


def test_a_fit_for_an_engine_has_only_what_that_engine_takes(saved, tiny_folder):
    served = fitted(tiny_folder, "daemon:engine=vllm")
    body = json.loads(daemon_eval.export(served, "vllm"))
    favourites = tiny.shared_tokenizer()([f" {word}" for word in FAVOURITES]).input_ids
    assert all(body["logit_bias"][str(token)] > 1 for (token,) in favourites)
    assert body["temperature"] == served.fit.parameters["temperature"]
    assert gain_per_token(served, tiny_folder) > 1
    for_ollama = fitted(tiny_folder, "daemon:engine=ollama", count=32)
    assert "PARAMETER temperature" in daemon_eval.export(for_ollama, "ollama:model=tiny")
    with pytest.raises(UserError, match="Fit daemon again with engine="):
        daemon_eval.export(saved, "vllm", model=tiny_folder)


def test_it_backs_off_while_its_samples_are_flawed(tiny_folder, monkeypatch):
    found = iter([["falls into loops"], []])
    monkeypatch.setattr(fit_data, "flaws_of_samples", lambda *_, **__: next(found))
    fit = fitted(tiny_folder, count=32).fit
    assert fit.parameters["strength"] == 0.5
    assert fit.notes[0] == "At a strength of 1 it falls into loops, so it backs off."


def test_if_backing_off_never_helps_it_is_the_base_model(tiny_folder, monkeypatch):
    monkeypatch.setattr(fit_data, "flaws_of_samples", lambda *_, **__: ["loses answers"])
    assert gain_per_token(fitted(tiny_folder, count=32), tiny_folder) == pytest.approx(0, abs=1e-5)


@pytest.mark.parametrize(
    ("decoder", "message"),
    [
        ("daemon:features=nothing", "feature 'nothing'"),
        ("daemon:features=[seen],topic=1", "topic= needs a token feature"),
        ("daemon:engine=vllm,features=[seen]", "Leave out features="),
        ("daemon:engine=vllm,candidates=4", "cannot pick a candidate"),
        ("daemon:engine=vllm,proposal=typical", "cannot sample with typical"),
        ("daemon:engine=ollama,end=2", "ollama takes no such bias"),
        ("daemon:engine=transformers,repetition=-1", "takes no such presence penalty"),
        ("daemon:fit-for=likelihood,candidates=1", "takes 2 candidates or more"),
    ],
)
def test_options_that_cannot_hold_together_are_refused(tiny_folder, decoder, message):
    with pytest.raises(UserError, match=message):
        fitted(tiny_folder, decoder, count=8)


def test_a_fit_is_refused_for_another_model_in_generate_and_in_export(saved, tiny_folder, tmp_path):
    other = tiny.save(tmp_path / "other", seed=1)
    with pytest.raises(UserError, match="This fit is for the model"):
        daemon_eval.generate_kwargs(saved, torch.ones(1, 2), model=other)
    served = fitted(tiny_folder, "daemon:engine=vllm", count=32)
    assert json.loads(daemon_eval.export(served, "vllm", model=other))["logit_bias"]
    tiny.tokenizer(sentencepiece=True).save_pretrained(other)
    with pytest.raises(UserError, match="has others"):
        daemon_eval.export(served, "vllm", model=other)


@pytest.mark.parametrize("seed", range(3))
def test_one_candidate_meets_a_bound_that_a_setting_reaches(fitting, seed):
    given = {"constraints": "exp-entropy:at-most=170", "fit_size": 128, "seed": seed}
    fit = daemon_eval.fit(
        "daemon:engine=vllm,features=[]", **fitting | given | {"data": tiny.documents(140)}
    )
    assert fit.fit.constraints[0].met
