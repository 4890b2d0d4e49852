"""Fitting the proposal, on made-up responses whose right answer is known."""

import math
import random
from dataclasses import dataclass, replace
from unittest.mock import patch

import numpy as np
import pytest

import daemon_eval
import tiny
from daemon_eval import Backend, Continuation, Example, Model, Request, UserError, energy
from daemon_eval.api.goal import Constraints
from daemon_eval.runtime.context import RunContext
from daemon_eval_plugins.decoders.daemon import proposal_search as pilot

LIMITS = np.array([[-24.0, -4], [14, 4]])


def explore(respond, targets, leaps=(0.0, 0.0), candidates=4, limits=LIMITS):
    noise, rounds = np.random.default_rng(0), []

    def draw(number, positions):
        rounds.append(number)
        means = np.array([respond(*position) for position in positions])
        return means + noise.normal(size=(64, *means.shape))

    bounds = energy.Bounds(*[np.array(targets, dtype=float)] * 2)
    return pilot.explore(draw, 6, limits, np.array(leaps), bounds, candidates)[0], len(rounds)


@pytest.mark.parametrize("candidates", [2, 4, 8])
@pytest.mark.parametrize("best", [(-9, 2), (-1.5, -2), (5, 0)])
def test_knobs_are_found_in_either_direction_and_stop_short_of_the_targets(best, candidates):
    position, _ = explore(
        lambda a, b: (a + b / 3, b), (best[0] + best[1] / 3, best[1]), candidates=candidates
    )
    assert position == pytest.approx(best, abs=1.5)
    assert np.linalg.norm(position) < np.linalg.norm(best)  # resampling does the rest


def test_a_model_that_is_on_target_is_left_alone_after_one_round():
    position, rounds = explore(lambda a, b: (a, b), (0, 0))
    assert position == pytest.approx([0, 0], abs=0.2) and rounds == 1


@pytest.mark.parametrize("leaps", [(0.0, 0.0), (0.0, 4.0)])
def test_a_metric_that_no_knob_moves_does_not_drag_them_about(leaps):
    position, _ = explore(lambda a, b: (a, 0), (-2, 5), leaps)
    assert position == pytest.approx([-2, 0], abs=0.6)


def test_a_target_past_a_plateau_is_found():
    position, _ = explore(lambda a, b: (a, -3 * max(b - 2, 0)), (0, -4), leaps=(0.0, 4.0))
    assert position == pytest.approx([0, 3.2], abs=0.6)


def test_a_leap_onto_a_second_plateau_is_not_taken_back():
    position, _ = explore(lambda a, b: (a, -4 * (b > 2.7)), (0, -4), (0.0, 5.0), limits=4 * LIMITS)
    assert position[1] > 2.7


@pytest.mark.parametrize("level", [-3.0, np.nan])
def test_a_leap_gets_no_credit_for_another_knobs_effect_or_for_silence(level):
    noise = np.random.default_rng(0).normal(size=(2, 64, 4, 1))
    earlier = pilot.Survey(50 + noise[0], np.zeros((4, 2)), np.zeros((2, 1)))
    later = pilot.Survey(50 + level + noise[1], np.tile([3.0, 5], (4, 1)), np.array([[-1.0], [0]]))
    assert later.since(earlier, np.array([0, 5.0])).slopes.tolist() == [[-1], [0]]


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


def fitted(human, spec="daemon", **goals):
    request = Request(1, stop_at_eos=False)
    context = RunContext(
        Model("none"), request, "Gaussian", constraints=Constraints(["heat", "luck"], goals)
    )
    for kind, thing in (("backend", Gaussian), ("metric", heat), ("metric", luck)):
        context.registry.adopt(kind, thing)
    decoder = context.decoder(spec)
    fit = decoder.fit([Example(str(n), human, str(n)) for n in range(256)], context)
    prompts = tiny.prompts(*(f"new {n}" for n in range(1000)))
    texts = decoder.with_fit(fit.parameters, context).generate(prompts, context)
    return fit, np.mean([[heat("", each.text), luck("", each.text)] for each in texts], axis=0)


@pytest.mark.parametrize(("human", "candidates"), [((-8, 0.4), 4), ((6, -0.4), 4), ((-2, 1.3), 8)])
def test_the_default_meets_the_targets_on_new_prompts_within_its_budget(human, candidates):
    fit, reached = fitted(" ".join(map(str, human)))
    assert reached == pytest.approx(human, abs=0.15)
    assert fit.parameters["candidates"] == candidates
    assert fit.generated_tokens <= 12 * 256
    if candidates == 4:
        assert fit.effective_sample_size > 1.7 and not fit.notes
    else:
        assert fit.notes == ["4 candidates could not reach the targets, so it takes 8."]


def test_a_number_of_candidates_or_a_temperature_that_is_given_is_kept():
    fit, _ = fitted("3 1.3", "daemon:candidates=4,temperature=0.9")
    assert (fit.parameters["candidates"], fit.parameters["temperature"]) == (4, 0.9)
    assert not any(each.met for each in fit.constraints)


def test_a_bound_holds_the_mean_back_only_if_it_must():
    goals = {"heat": daemon_eval.Goal(at_most=-3), "luck": daemon_eval.Goal(at_least=-1)}
    fit, reached = fitted("", **goals)
    assert reached == pytest.approx([-3, 0], abs=0.15)
    assert [(c.met, c.mu > 0, c.goal) for c in fit.constraints] == [
        (True, True, goals["heat"]),
        (True, False, goals["luck"]),
    ]


def test_the_topic_bias_is_added_to_the_logits_of_each_prompt(tiny_folder, encoder_folder):
    import torch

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


def test_short_replies_are_matched_by_a_bias_on_the_end(tiny_folder):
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
    assert "end=" in results["daemon"].fit.fit.parameters["proposal"]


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


def test_the_topic_bias_is_fitted_to_coherence(fitting, encoder_folder):
    def topic(goal):
        settings = {"encoder": encoder_folder, "constraints": f"coherence:{goal}", "fit_size": 32}
        fit = daemon_eval.fit("daemon:temperature=1,candidates=4", **fitting | settings).fit
        return float(daemon_eval.Spec.parse(fit.parameters["proposal"]).options.get("topic", 0))

    # Whether a random encoder's bias raises coherence is chance, so the response is planted.
    def planted(self, texts, context):
        return [np.mean([token < 290 for token in text.token_ids]) for text in texts]

    bias = np.where(np.arange(len(tiny.shared_tokenizer())) < 290, -0.3, 0.3)[None]
    with (
        patch("daemon_eval_plugins.metrics.coherence.Coherence.score", planted),
        patch(
            "daemon_eval_plugins.decoders.daemon.topic.affinities",
            lambda p, *_: -bias.repeat(len(p), 0),
        ),
    ):
        assert topic("at-most=40") < -1 and topic("at-least=20") == 0


def test_a_topic_bias_that_is_given_keeps_its_encoder_and_marks_coherence(small, encoder_folder):
    settings = {"encoder": encoder_folder, "metrics": ["coherence"], "decoders": "daemon:topic=2"}
    row = daemon_eval.run(**small | settings).rows[1]
    assert row.fitted == ["coherence"] and encoder_folder in row.fit.fit.parameters["proposal"]


def test_a_long_plateau_is_crossed_though_another_metric_stays_lost():
    def draw(number, positions):
        means = np.array([(-2 * max(end - 8, 0), 0) for _, end in positions])
        return means + np.random.default_rng(number).normal(size=(32, *means.shape))

    limits, bounds = np.array([[-16.0] * 2, [16] * 2]), energy.Bounds(*[np.array([-6.0, 5])] * 2)
    position, _ = pilot.explore(draw, 6, limits, np.array([0.0, 5]), bounds, 4)
    assert position == pytest.approx([0, 11], abs=0.7)


def test_a_bias_on_the_end_never_leaves_a_prompt_unanswered(tiny_folder):
    context, prompts = tiny.context(tiny_folder, 4), tiny.prompts("the ship", "winter")
    assert [x.text for x in context.decoder("biased:end=50").generate(prompts, context)] == ["", ""]
    sir = context.decoder("sir:proposal=biased:end=50,metrics=[length],mu=[0],candidates=2")
    picked = sir.generate(prompts, context)
    assert all(each.text and each.generated_tokens == 2 + 2 * 4 for each in picked)
