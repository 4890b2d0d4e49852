"""`sir`, and the two fits that make one, on a language whose every text can be listed."""

import numpy as np
import pytest
from scipy.stats import chisquare

import toy
from daemon_eval import Example, UserError

MU = np.array([-3.0, 1.0])


def examples(count, distribution, seed=0):
    texts = np.random.default_rng(seed).choice(toy.TEXTS, count, p=distribution)
    return [Example(f"{seed} {n}", str(text), str(n)) for n, text in enumerate(texts)]


def decode(decoder, context, held_out):
    return decoder.generate([example.as_prompt() for example in held_out], context)


@pytest.mark.parametrize("temperature", [1.0, 0.5])
def test_sir_draws_from_its_exact_distribution(temperature):
    context = toy.context()
    sir = context.decoder(f"sir:mu=[-3,1],candidates=3,temperature={temperature}")
    drawn = decode(sir, context, examples(4000, toy.P))
    counts = np.bincount([toy.TEXTS.index(each.text) for each in drawn], minlength=27)
    proposal = np.array([toy.probability(text, temperature) for text in toy.TEXTS])
    assert chisquare(counts, 4000 * toy.sir_distribution(MU, 3, proposal)).pvalue > 1e-3
    assert {each.generated_tokens for each in drawn} == {9}


def test_sirs_perplexities_lie_on_their_sides_of_the_truth():
    context, held_out = toy.context(), examples(4000, toy.tilted(MU))
    sir = context.decoder("sir:mu=[-3,1],candidates=3")
    found = sir.log_probability(held_out, decode(sir, context, held_out), context)
    index = [toy.TEXTS.index(example.reference) for example in held_out]
    assert [each.base for each in found] == pytest.approx(np.log(toy.P[index]))
    assert np.mean([each.estimate for each in found]) > np.log(toy.tilted(MU)[index]).mean()
    bound = np.mean([each.bound for each in found])
    assert np.log(toy.P[index]).mean() < bound < np.log(toy.sir_distribution(MU, 3)[index]).mean()


def test_a_truncating_proposal_has_no_perplexity():
    context, held_out = toy.context(), examples(2, toy.P)
    sir = context.decoder("sir:mu=[0,0],proposal=top-k:k=2")
    assert sir.log_probability(held_out, decode(sir, context, held_out), context) is None


@pytest.mark.parametrize("spec", ["daemon", "daemon-paper:temperature=1,candidates=40,draws=8"])
def test_a_fitted_decoder_matches_the_humans_on_new_prompts(spec):
    context, human = toy.context(), toy.tilted(np.array([-2.0, -0.5]))
    fit = context.decoder(spec).fit(examples(600, human), context)
    targets = [constraint.target for constraint in fit.constraints]
    fitted = context.decoder(spec).with_fit(fit.parameters, context)
    drawn = decode(fitted, context, examples(1000, human, seed=1))
    reached = toy.FEATURES[[toy.TEXTS.index(each.text) for each in drawn]].mean(0)
    assert np.abs(toy.P @ toy.FEATURES - targets).min() > 0.1
    assert reached == pytest.approx(targets, abs=0.05)
    assert all(constraint.met for constraint in fit.constraints)


@pytest.mark.parametrize(("option", "draws"), [("", 8), (",draws=3", 3)])
def test_the_likelihood_fit_samples_the_model_itself_and_gains(option, draws):
    context, human = toy.context(), toy.tilted(MU)
    daemon = context.decoder(f"daemon:fit-for=likelihood{option}")
    fit = daemon.fit(examples(500, human), context)
    fitted, held_out = daemon.with_fit(fit.parameters, context), examples(500, human, seed=1)
    found = fitted.log_probability(held_out, decode(fitted, context, held_out), context)
    assert (fit.parameters["temperature"], fit.parameters["candidates"]) == (1, 8)
    assert fit.generated_tokens == 500 * draws * 3
    assert np.mean([each.bound - each.base for each in found]) > 0.1


def test_a_target_out_of_reach_is_named_with_a_remedy():
    context = toy.context(["share_of_c"])
    only_c = [Example(str(n), " c c c", str(n)) for n in range(50)]
    fit = context.decoder("daemon:candidates=2,temperature=1").fit(only_c, context)
    assert not fit.constraints[0].met
    assert "share_of_c is out of reach" in fit.notes[0] and "candidates=4" in fit.notes[0]


def test_a_target_of_zero_stops_the_papers_fit_but_not_ours():
    context = toy.context(["share_of_c"])
    no_c = [Example(str(n), " a b a", str(n)) for n in range(50)]
    assert context.decoder("daemon").fit(no_c, context).constraints[0].met
    with pytest.raises(UserError, match="share_of_c is 0"):
        context.decoder("daemon-paper").fit(no_c, context)


@pytest.mark.parametrize(
    ("spec", "temperature"), [("", 0.97), (",proposal=sample:temperature=2", 2)]
)
def test_the_papers_temperature_yields_to_the_proposals(spec, temperature):
    context = toy.context()
    paper = context.decoder(f"daemon-paper:max-steps=1{spec}")
    fitted = paper.with_fit(paper.fit(examples(9, toy.P), context).parameters, context)
    assert fitted.sampler(context).temperature == temperature
