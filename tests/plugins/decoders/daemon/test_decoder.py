"""The decoder `daemon` fits its proposal and μ together."""

import math
import random
from dataclasses import dataclass
from unittest.mock import patch

import numpy as np
import pytest

import daemon_eval
import tiny
from daemon_eval import Backend, Continuation, Example, Model, Request, UserError
from daemon_eval.api.goal import Constraints
from daemon_eval.runtime.context import RunContext


@dataclass
class Gaussian(Backend):
    """A text is two numbers. The first follows the temperature, and the second nothing."""

    def sample(self, prompts, request):
        def text(noise):
            return f"{20 * math.log(request.temperature) + noise.gauss()} {noise.gauss()}"

        return [
            [
                Continuation(text(random.Random(request.stream(p, n))), [0])
                for n in range(request.count)
            ]
            for p in prompts
        ]


def heat(prompt, continuation):
    return float(continuation.split()[0])


def luck(prompt, continuation):
    return float(continuation.split()[1])


def fitted(human, spec="daemon", named=(), **goals):
    request = Request(1, stop_at_eos=False)
    context = RunContext(
        Model("none"), request, "Gaussian", constraints=Constraints(["heat", "luck"], goals, named)
    )
    for kind, thing in (("backend", Gaussian), ("metric", heat), ("metric", luck)):
        context.registry.adopt(kind, thing)
    decoder = context.decoder(spec)
    fit = decoder.fit([Example(str(n), human, str(n)) for n in range(256)], context)
    prompts = tiny.prompts(*(f"new {n}" for n in range(1000)))
    texts = decoder.with_fit(fit.parameters, context).generate(prompts, context)
    return fit, np.mean([[heat("", each.text), luck("", each.text)] for each in texts], axis=0)


@pytest.mark.parametrize(
    ("human", "candidates"), [((-8, 0), 1), ((-8, 0.5), 4), ((6, -0.5), 4), ((-2, 1.3), 8)]
)
def test_the_default_meets_the_targets_on_new_prompts_within_its_budget(human, candidates):
    fit, reached = fitted(" ".join(map(str, human)))
    assert reached == pytest.approx(human, abs=0.15)
    assert fit.parameters["candidates"] == candidates
    assert fit.generated_tokens <= (3 if candidates == 1 else 14) * 256
    more = f"One candidate cannot meet the targets, so it takes {candidates}."
    assert fit.notes == [more] * (candidates > 1)
    assert candidates != 4 or fit.effective_sample_size > 1.5


def test_a_number_of_candidates_or_a_temperature_that_is_given_is_kept():
    fit, _ = fitted("3 1.3", "daemon:candidates=4,temperature=0.9")
    assert (fit.parameters["candidates"], fit.parameters["temperature"]) == (4, 0.9)
    assert not any(each.met for each in fit.constraints)


def test_a_bound_holds_the_mean_back_only_if_it_must():
    goals = {"heat": daemon_eval.Goal(at_most=-3), "luck": daemon_eval.Goal(at_least=-1)}
    fit, reached = fitted("", **goals)
    assert -3.4 < reached[0] <= -3 and reached[1] == pytest.approx(0, abs=0.15)
    assert [(c.met, c.goal) for c in fit.constraints] == [(True, x) for x in goals.values()]
    several, reached = fitted("", "daemon:candidates=4", **goals)
    assert reached == pytest.approx([-3, 0], abs=0.15)
    assert [c.mu > 0 for c in several.constraints] == [True, False]


def test_a_named_constraint_gets_more_candidates_for_a_smaller_miss_than_a_default_one():
    assert fitted("0 0.25")[0].parameters["candidates"] == 1
    fit, reached = fitted("0 0.25", named=["luck"])
    assert fit.parameters["candidates"] == 4 and reached[1] == pytest.approx(0.25, abs=0.1)


def test_short_replies_are_matched_by_the_weights_on_the_end(tiny_folder):
    pairs = [(text, " the old ship") for text in tiny.documents(192, words=3)]
    results = daemon_eval.run(
        model=tiny_folder,
        data=pairs,
        decoders=["sample", "daemon"],
        constraints=["length:unit=token"],
        metrics=["length:unit=token", "cut-off"],
        max_new_tokens=12,
        progress=False,
    )
    human, plain, fitted = ([each.value for each in row.metrics.values()] for row in results.rows)
    assert plain[0] > 10 and plain[1] > 80
    assert fitted[0] == pytest.approx(human[0], abs=0.5) and fitted[1] < 5
    assert results["daemon"].empty < 5


def test_goals_need_no_corpus_and_are_in_table_units(tiny_folder, tmp_path):
    (tmp_path / "prompts.csv").write_text("\n".join(["Prompt", *tiny.documents(5, words=3)]))
    settings = {"model": tiny_folder, "max_new_tokens": 8, "fit_size": 256, "progress": False}
    goals = ["exp-entropy:target=135", "tok-rep-8:at-most=50"]
    saved = daemon_eval.fit(prompts=tmp_path / "prompts.csv", constraints=goals, **settings)
    entropy, repetition = saved.fit.constraints
    assert saved.fit.parameters["targets"][0] == pytest.approx(math.log(135))
    assert entropy.reached == pytest.approx(135, rel=0.05) and repetition.mu == 0
    assert "≤ 50" in str(saved) and saved.prompts == 256
    assert not saved.fit.parameters["one_word"]
    with pytest.raises(UserError, match="diversity has no target"):
        daemon_eval.fit(prompts=["the"], constraints=[*goals, "diversity"], **settings)


@pytest.mark.parametrize(
    ("decoder", "constraint", "message"),
    [
        ("daemon", "exp-entropy:target=-1", "can never be -1"),
        ("daemon", "length:target=many", "target=many is not valid"),
        ("daemon", "length:at-least=3,at-most=2", "above at-most"),
        ("daemon", "length:target=3,at-most=2", "both a target and a bound"),
        ("daemon-paper", "length:at-most=2", "takes no bound"),
        ("daemon", ["length:target=2", "length:target=3"], "two goals"),
        ("daemon", ["length", "length:unit=word,target=3"], "are one metric"),
        ("daemon:end=3", "length", "never end early"),
        (
            "daemon",
            [lambda prompt, text: None, "lambda:at-least=1"],
            "no value for any of the model",
        ),
        ("daemon:draws=4", "length:target=2", "goes with fit-for=likelihood"),
        ("daemon:fit-for=likelihood", "length:target=2", "takes no target or bound"),
    ],
)
def test_goals_that_cannot_hold_are_refused(fitting, decoder, constraint, message):
    with pytest.raises(UserError, match=message):
        daemon_eval.fit(decoder, **fitting | {"constraints": constraint})


def test_the_topic_bias_is_fitted_to_a_constraint_that_has_an_encoder(fitting, encoder_folder):
    def topic(goal):
        settings = {"encoder": encoder_folder, "constraints": f"coherence:{goal}", "fit_size": 128}
        decoder = "daemon:temperature=1,repetition=0,candidates=1,features=[topic]"
        data = {"data": tiny.documents(140), "max_new_tokens": 16, "prompt_tokens": 24}
        fit = daemon_eval.fit(decoder, **fitting | settings | data).fit
        return fit.parameters.get("settings", {}).get("topic", 0)

    # A random encoder knows nothing of topics, so the response is planted.
    def planted(self, texts, context):
        prompts = context.tokenizer.encode([text.prompt for text in texts])
        pairs = zip(prompts, texts, strict=True)
        return [np.isin(text.token_ids, prompt).mean() for prompt, text in pairs]

    with (
        patch("daemon_eval_plugins.metrics.coherence.Coherence.score", planted),
        patch("daemon_eval_plugins.decoders.daemon.features._rarity", lambda x: x * 0 + 1),
    ):
        assert topic("at-least=80") > 0.5 and topic("at-least=0") == 0
