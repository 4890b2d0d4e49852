"""A stack of rules is drawn from, scored and handed to `generate()` as one distribution."""

import json
import math
import shutil
from dataclasses import dataclass, replace

import pytest
import torch
import transformers

import daemon_eval
import tiny
from daemon_eval import Backend, Continuation, Model, Request, UserError
from daemon_eval.runtime.context import RunContext

PROMPTS = tiny.prompts("the old ship the old ship the", "a", "north of the long stone bridge")
PENALTIES = "repetition-penalty=1.3,presence-penalty=0.5,frequency-penalty=0.2"
STACKS = [
    f"sample:{PENALTIES},dry=0.8,dry-allowed-length=1,xtc=0.5,xtc-threshold=0.02,temperature=0.5",
    "sample:top-n-sigma=2,top-h=0.8,p-less=true,no-repeat-ngram=2",
    "sample:mirostat=3,mirostat-rate=0.5,temperature=0.9",
    f"llama-cpp:{PENALTIES},penalty-window=5,typical=0.9,xtc=0.5,dry=2",
]
CARD = {
    **{"do_sample": True, "temperature": 1.4, "top_h": 0.95, "top_p": 0.95, "min_p": 0.1},
    **{"typical_p": 0.9, "epsilon_cutoff": 0.015, "eta_cutoff": 0.02},
    **{"repetition_penalty": 1.3, "no_repeat_ngram_size": 3},
}


def context_of(module, **request):
    model = Model((module, tiny.shared_tokenizer()))
    return RunContext(model, Request(10, **request), "transformers:dtype=float32,device=cpu")


@pytest.fixture(scope="module")
def context():
    return context_of(tiny.model(), count=3, bias={2: 3.0})


def request_of(spec, context):
    return context.decoder(spec).request(context)


def check_generate_against_backend(module, request, arguments_for):
    """Check the probabilities with which `generate()` draws for padded prompts."""
    texts = [prompt.text for prompt in PROMPTS]
    inputs = tiny.shared_tokenizer()(texts, padding=True, padding_side="left", return_tensors="pt")
    torch.manual_seed(0)
    how = {"max_new_tokens": 10, "output_scores": True, "return_dict_in_generate": True}
    output = module.generate(
        **inputs, **how, **arguments_for(inputs.attention_mask), num_return_sequences=2
    )
    theirs = module.compute_transition_scores(
        output.sequences, output.scores, normalize_logits=True
    )
    backend = tiny.backend(module)
    for row, ids in enumerate(output.sequences[:, inputs.input_ids.shape[1] :].tolist()):
        ids = ids[: ids.index(2)] if 2 in ids else ids
        (ours,) = backend.score([texts[row // 2]], [ids], request, [request])
        assert ours.under[0] == pytest.approx(theirs[row, : len(ids) + 1].sum().item(), abs=2e-3)


@pytest.mark.parametrize("spec", STACKS)
def test_a_text_is_the_same_in_any_batch_and_is_scored_as_it_was_drawn(spec, context):
    request, backend = request_of(spec, context), context.backend
    together = backend.sample(PROMPTS, request)
    apart = replace(backend, batch_size=1).sample(PROMPTS, request)
    assert [[c.text for c in g] for g in apart] == [[c.text for c in g] for g in together]
    for prompt, group in zip(PROMPTS, together, strict=True):
        scored = backend.score([prompt.text] * 3, [c.token_ids for c in group], request, [request])
        drawn = [each.proposal_logprob for each in group]
        assert [each.under[0] for each in scored] == pytest.approx(drawn, abs=2e-3)


@pytest.mark.parametrize("spec", STACKS)
def test_generate_gives_the_backends_probabilities_whatever_the_checkpoint_sets(spec):
    module = tiny.model()
    module.generation_config.update(**CARD)
    model = (module, tiny.shared_tokenizer())
    request = request_of(spec, context_of(module))
    check_generate_against_backend(
        module, request, lambda mask: daemon_eval.generate_kwargs(spec, mask, model=model)
    )


def test_generate_is_refused_a_search_and_another_batchs_mask():
    module, mask = tiny.model(), torch.ones(1, 3)
    model = (module, tiny.shared_tokenizer())
    with pytest.raises(UserError, match="beam does more than"):
        daemon_eval.generate_kwargs("beam", mask, model=model)
    arguments = daemon_eval.generate_kwargs("nucleus", mask, model=model)
    with pytest.raises(UserError, match="made for other prompts"):
        module.generate(torch.tensor([[5, 6, 7, 8]]), max_new_tokens=2, **arguments)


@pytest.mark.parametrize("card", [CARD, {"do_sample": True}, {"do_sample": True, "top_k": 0}])
def test_model_card_gives_the_probabilities_of_a_plain_generate(card):
    module = tiny.model()
    module.generation_config.update(**card)
    check_generate_against_backend(
        module, request_of("model-card", context_of(module)), lambda _: {}
    )


@pytest.fixture
def with_card(tiny_folder, tmp_path):
    def write(card):
        shutil.copytree(tiny_folder, tmp_path, dirs_exist_ok=True)
        (tmp_path / "generation_config.json").write_text(json.dumps(card))
        return tiny.context(tmp_path)

    return write


def test_model_card_says_what_it_amounts_to_and_gives_way_to_options(with_card):
    context = with_card({"top_p": 0.8, "repetition_penalty": 1.1, "suppress_tokens": []})
    with pytest.warns(UserWarning, match="model-card is greedy decoding"):
        context.decoder("model-card").check(context)
    assert request_of("model-card", context) == Request(16, temperature=0, repetition_penalty=1.1)
    spec = "model-card:temperature=0.7,repetition-penalty=1"
    assert request_of(spec, context) == Request(16, temperature=0.7, top_k=50, top_p=0.8)
    with pytest.warns(UserWarning, match="stands for sample:temperature=0.7.*top-k=50,top-p=0.8"):
        context.decoder(spec).check(context)


@pytest.mark.parametrize(
    ("card", "problem"),
    [
        ({"num_beams": 4, "suppress_tokens": [5]}, "sets num_beams and suppress_tokens"),
        ({"do_sample": True, "top_k": -1}, "generation config .* top-k=-1 is not valid"),
        ([], "holds no JSON object"),
    ],
)
def test_model_card_refuses_by_name_what_it_cannot_follow(card, problem, with_card):
    with pytest.raises(UserError, match=problem):
        request_of("model-card", with_card(card))


def test_model_cards_stored_work_depends_on_the_config():
    modules = tiny.model(), tiny.model()
    modules[1].generation_config.do_sample = True
    one, other = (c.signature(c.decoder("model-card")) for c in map(context_of, modules))
    assert one != other


def test_llama_cpp_has_that_engines_defaults_until_options_override_them():
    context = tiny.context()
    engine = Request(
        16, temperature=0.8, order="llama.cpp", penalty_window=64, penalize_prompt=True
    )
    assert request_of("llama-cpp", context) == replace(engine, top_k=40, top_p=0.95, min_p=0.05)
    assert request_of("llama-cpp:top-k=0,top-p=1,min-p=0", context) == engine
    assert request_of("llama-cpp:mirostat=5", context) == replace(engine, mirostat=5)
    assert request_of("biased:base=llama-cpp", context) == request_of("llama-cpp", context)


def test_the_specs_of_earlier_samplers_are_unchanged():
    specs = [tiny.context().decoder(name).identity.spec for name in ("sample", "nucleus")]
    assert specs == ["sample:temperature=1.0", "nucleus:temperature=1.0,p=0.95"]


@pytest.mark.parametrize(
    ("options", "truncates"),
    [
        *((x, False) for x in (PENALTIES, "dry=1", "xtc=0.9", "top-k=0,top-p=1,temperature=2")),
        *((x, True) for x in ("xtc=1", "mirostat=5", "no-repeat-ngram=3", "top-n-sigma=3")),
        *((x, True) for x in ("top-h=1", "p-less=true")),
    ],
)
def test_a_stack_knows_whether_it_rules_texts_out(options, truncates):
    assert request_of(f"sample:{options}", tiny.context()).truncates is truncates


def test_a_long_repeat_keeps_a_finite_probability_under_dry(context):
    request = replace(request_of("sample:dry=0.8", context), max_new_tokens=40)
    (scored,) = context.backend.score(["the"], [" old ship" * 10], request, [request])
    assert -math.inf < scored.under[0] < -1000


def test_penalties_see_all_of_a_text_that_is_scored_through_a_sliding_window(context):
    built_in = Request(300, repetition_penalty=1.5)
    theirs = Request(300, processors=(lambda: transformers.RepetitionPenaltyLogitsProcessor(1.5),))
    (scored,) = context.backend.score(["the"], tiny.documents(1, 200), built_in, [built_in, theirs])
    assert len(scored.token_ids) > context.model.context_length
    assert scored.under[0] == pytest.approx(scored.under[1]) != scored.logprob


def without(input_ids, scores, token=0):
    assert (input_ids >= 0).all()
    return scores.index_fill(1, torch.tensor([token]), -torch.inf)


def test_a_plugins_processor_joins_a_stack_before_its_truncations():
    context = context_of(tiny.model(), count=30)
    context.registry.adopt("decoder", without)

    def first_tokens(spec):
        return {c.token_ids[0] for c in context.sample(PROMPTS, request_of(spec, context))[0]}

    (best,), three = first_tokens("greedy"), first_tokens("top-k:k=3,temperature=9")
    stack = f"sample:processors=[(without:token={best})],top-k=2,temperature=9,dry=0.01"
    assert first_tokens(stack) == three - {best}
    with pytest.raises(UserError, match="nucleus is none"):
        request_of("sample:processors=nucleus", context)


def test_a_parameter_without_its_rule_is_refused(context):
    with pytest.raises(UserError, match="dry-base has no effect without dry"):
        context.decoder("sample:dry-base=2").check(context)


@dataclass
class Older(Backend):
    def sample(self, prompts, request):
        return [[Continuation(" a")] * request.count for _ in prompts]


@pytest.mark.parametrize(("spec", "lacks"), [("sample:dry=1", "dry"), ("llama-cpp", "order")])
def test_a_backend_that_predates_a_rule_is_never_given_it(spec, lacks, tiny_folder):
    context = tiny.context(tiny_folder)
    context = replace(context, backend_spec=context.registry.adopt("backend", Older))
    context.decoder("sample:top-k=5,top-p=0.9,temperature=0.7").check(context)
    with pytest.raises(UserError, match=f"ability {lacks}"):
        context.decoder(spec).check(context)
    with pytest.raises(UserError, match=f"ability {lacks}"):
        context.sample(PROMPTS, request_of(spec, context))


def test_daemon_fits_over_a_stack_at_its_temperature_and_gets_a_perplexity(small):
    stack = f"sample:{PENALTIES},xtc=0.3,temperature=0.9"
    decoders = [stack, f"daemon:candidates=2,proposal=({stack})"]
    results = daemon_eval.run(**small | {"decoders": decoders, "metrics": ["tok-rep-8"]})
    assert results[decoders[1]].fit.fit.parameters["temperature"] == 0.9
    for name in decoders:
        perplexity = results[name].perplexity
        assert math.isfinite(perplexity.ebm.value) and perplexity.ebm != perplexity.base
