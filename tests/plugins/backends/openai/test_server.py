"""On a real llama-server, the `openai` backend agrees with the local one on the same weights."""

import math
import shutil
from collections import Counter
from dataclasses import replace

import pytest
from scipy.stats import chisquare

import daemon_eval
import llama
import tiny
from daemon_eval import Model, Request, UserError
from daemon_eval.authoring.conformance import check_backend
from daemon_eval_plugins.backends.openai import OpenAi
from daemon_eval_plugins.backends.openai.served import seed_of
from daemon_eval_plugins.backends.transformers.logits import LogitsPipeline

pytestmark = pytest.mark.skipif(not llama.PROGRAM, reason="llama-server is not installed")

KEY = "sk-for-this-server"
PROMPTS = tiny.prompts("the old ship", "a", "")


@pytest.fixture(scope="module")
def url(tiny_folder, tmp_path_factory):
    file = llama.convert(tiny_folder, tmp_path_factory.mktemp("gguf") / "tiny.gguf")
    flags = [
        *llama.OWN_DEFAULTS,
        *llama.FLOAT32,
        "--api-key",
        KEY,
        "--parallel",
        4,
        "--ctx-size",
        512,
    ]
    with llama.serving(file, *flags) as address, pytest.MonkeyPatch.context() as patch:
        patch.setenv("DAEMON_EVAL_API_KEY", KEY)
        yield address


@pytest.fixture(scope="module")
def spec(url):
    return f"openai:base_url={url},served-as=tiny.gguf,concurrency=4"


@pytest.fixture(scope="module")
def backend(url, tiny_folder):
    return OpenAi(Model(tiny_folder), url, "tiny.gguf", concurrency=4)


def texts(groups):
    return [each.text for group in groups for each in group]


def letters(tokenizer, characters):
    return [tokenizer.inner.convert_tokens_to_ids(letter) for letter in characters]


def test_the_backend_conforms(spec, tiny_folder):
    check_backend(spec, model=tiny_folder)


def test_greedy_texts_are_the_local_ones(backend):
    # The server and the tokenizer mark half characters differently, so these keep to whole ones.
    size = len(backend.tokenizer.inner)
    halves = [n for n in range(size) if "\ufffd" in backend.tokenizer.decode([n])]
    bias = dict.fromkeys([0, 1, *halves], -math.inf)
    request = Request(16, temperature=0, stop_at_eos=False, bias=bias)
    whole = texts(tiny.backend(tiny.model()).sample(PROMPTS, request))
    assert texts(backend.sample(PROMPTS, request)) == whole
    stops = ("no", "such", "stops", "here", whole[0][6:9])
    for stopping in (replace(request, stops=stops), replace(request, stops=stops[-1:])):
        assert texts(backend.sample(PROMPTS, stopping)) == list(map(stopping.before_stop, whole))


STACK = {"top_k": 6, "top_p": 0.8, "min_p": 0.1}


@pytest.mark.parametrize(
    "truncation",
    [
        *({}, {"top_k": 3}, {"top_p": 0.8}, {"typical_p": 0.5}, {"min_p": 0.2}),
        *(STACK, STACK | {"order": "llama.cpp"}),
    ],
)
def test_draws_follow_the_local_distribution_whatever_the_servers_defaults(backend, truncation):
    ids = letters(backend.tokenizer, "abcdefgh")
    bias = {token: 30 + 0.1 * n for n, token in enumerate(ids)}
    request = Request(1, count=150, temperature=1.8, bias=bias, **truncation)
    prompt_ids = backend.tokenizer.encode_prompt(PROMPTS[0].text)
    pipeline = LogitsPipeline(request, [], "cpu", [])
    logits = tiny.plain_logprobs(tiny.model(), prompt_ids, [0]).float()
    chances = pipeline.probabilities(pipeline.adjust(logits, None, 0))[0, ids].double()
    expected = {x: float(p / chances.sum()) for x, p in zip("abcdefgh", chances, strict=True) if p}
    counts = Counter(texts(backend.sample(PROMPTS[:1], request)))
    assert counts.keys() == expected.keys()
    test = chisquare([counts[x] for x in expected], [request.count * p for p in expected.values()])
    assert test.pvalue > 0.001


@pytest.mark.parametrize(
    "rule",
    [
        {"repetition_penalty": 3, "penalty_window": 4},
        {"presence_penalty": 1.5, "penalize_prompt": True},
        {"frequency_penalty": 0.7, "penalize_prompt": True},
        {"dry": 2},
        {"xtc": 1, "order": "llama.cpp"},
    ],
)
def test_a_rule_changes_a_greedy_text_as_it_does_locally(backend, rule):
    bias = dict.fromkeys(letters(backend.tokenizer, "abc"), 30)
    plain = Request(16, temperature=0, stop_at_eos=False, bias=bias)
    local = texts(tiny.backend(tiny.model()).sample(PROMPTS[:2], replace(plain, **rule)))
    assert texts(backend.sample(PROMPTS[:2], replace(plain, **rule))) == local
    assert texts(backend.sample(PROMPTS[:2], plain)) != local


def test_the_server_is_seen_to_have_its_other_rules(backend):
    backend.check_request(Request(4, top_n_sigma=1))
    backend.check_request(Request(4, mirostat=5))
    with pytest.raises(UserError, match="penalize-prompt=true"):
        backend.check_request(Request(4, presence_penalty=1))


def test_end_of_text_follows_its_bias_or_is_never_drawn(backend):
    request = Request(6, bias=dict.fromkeys(backend.model.eos_ids, 50))
    ((ended,),) = backend.sample(PROMPTS[:1], request)
    assert (ended.text, ended.generated_tokens, ended.details) == ("", 1, {})
    assert backend.sample(PROMPTS[:1], Request(2, bias={70: 50}))[0][0].details["cut_off"]
    ((whole,),) = backend.sample(PROMPTS[:1], replace(request, stop_at_eos=False))
    assert whole.text and whole.generated_tokens == 6


def test_special_tokens_stay_in_the_text_as_they_do_locally(backend):
    request = Request(3, bias={backend.tokenizer.inner.bos_token_id: 100})
    local = texts(tiny.backend(tiny.model()).sample(PROMPTS[:1], request))
    assert texts(backend.sample(PROMPTS[:1], request)) == local == ["<s>" * 3]


def test_half_a_character_is_no_error(backend):
    (half,) = letters(backend.tokenizer, "£")  # It stands for the byte 0xA3.
    assert texts(backend.sample(PROMPTS[:1], Request(2, bias={half: 100}))) == ["\ufffd" * 2]


def test_chat_is_framed_by_the_models_template(spec, tiny_folder, tmp_path):
    folder = str(shutil.copytree(tiny_folder, tmp_path / "chat"))
    template = "{% for turn in messages %}{{ turn.content }} and {% endfor %}"
    tiny.tokenizer(chat_template=template).save_pretrained(folder)
    settings = {"model": folder, "backend": spec, "max_new_tokens": 8}
    framed = daemon_eval.generate("old and ship and ", "greedy", chat=False, **settings)
    assert daemon_eval.generate("ship", "greedy", system="old", **settings) == framed
    assert daemon_eval.generate("ship", "greedy", chat=False, **settings) != framed


def test_daemon_agrees_with_the_local_backend(spec, small):
    small |= {"decoders": ["daemon:candidates=4,temperature=0.95"], "evaluator": small["model"]}
    small |= {"metrics": small["constraints"], "fit_size": 24, "eval_size": 48}
    small["tokenizer"] = small["model"]  # Entropy then reads both sides as text.
    here, there = (daemon_eval.run(**small | {"backend": b}) for b in (small["backend"], spec))
    for name in small["metrics"]:
        one, other = (results.rows[1].metrics[name] for results in (here, there))
        assert one.low <= other.high and other.low <= one.high
    assert there.rows[1].generated_tokens == here.rows[1].generated_tokens == 48 * 4 * 8
    assert "server:tiny.gguf" in there.signature


def test_a_fit_holds_for_the_served_model_and_no_other(url, spec, fitting, tmp_path):
    fitting |= {"backend": spec, "constraints": ["tok-rep-8"]}
    fit = daemon_eval.fit("daemon:candidates=2,temperature=1", **fitting)
    elsewhere = spec.replace("127.0.0.1", "localhost")
    assert daemon_eval.Generator(fit, backend=elsewhere).generate("the")
    other = llama.convert(tiny.save(tmp_path, seed=1), tmp_path / "other.gguf")
    with llama.serving(other) as address, pytest.raises(UserError, match="This fit is for"):
        daemon_eval.Generator(fit, backend=f"openai:base_url={address},served-as=other.gguf")


def test_a_local_fit_is_served_unless_it_needs_what_the_server_lacks(spec, fitting):
    fitting["constraints"] = ["tok-rep-8"]
    nucleus, eta = (
        daemon_eval.fit(f"daemon:candidates=2,temperature=1,features=[],proposal={name}", **fitting)
        for name in ("nucleus", "eta")
    )
    assert daemon_eval.Generator(nucleus, backend=spec).generate("the")
    with pytest.raises(UserError, match="cannot sample with eta"):
        daemon_eval.Generator(eta, backend=spec)


@pytest.mark.parametrize("pairs", [False, True])
def test_daemon_tunes_only_the_settings_that_the_server_has(
    spec, fitting, encoder_folder, monkeypatch, pairs
):
    asked, sample = [], OpenAi.sample
    monkeypatch.setattr(OpenAi, "sample", lambda *given: asked.append(given[2]) or sample(*given))
    fitting |= {"backend": spec, "encoder": encoder_folder, "fit_size": 8}
    fitting["constraints"] = ["tok-rep-8", "coherence"]
    if pairs:
        fitting["data"] = [(text, " the ship") for text in tiny.documents(40, 4)]
    fit = daemon_eval.fit(**fitting)
    assert len({request.temperature for request in asked}) > 1
    assert (len({request.bias.get(2) for request in asked}) > 1) == pairs  # Token 2 ends a text.
    assert "tilt" not in fit.fit.parameters
    assert len(daemon_eval.Generator(fit, backend=spec).generate(["the", "a"])) == 2


def test_a_tilt_is_refused_and_never_left_out(spec, fitting, encoder_folder):
    fitting |= {"encoder": encoder_folder, "constraints": ["coherence"]}
    decoder = "daemon:candidates=2,temperature=1,topic=2"
    fit = daemon_eval.fit(decoder, **fitting)
    with pytest.raises(UserError, match=r"topic=2.*tilt.*fit again on this backend"):
        daemon_eval.Generator(fit, backend=spec)
    with pytest.raises(UserError, match="ability tilt"):
        daemon_eval.fit(decoder, **fitting | {"backend": spec})


def test_what_cannot_be_done_right_is_refused_at_the_start(url, spec, small, tmp_path, monkeypatch):
    stranger = tiny.save(tmp_path)
    tiny.tokenizer(sentencepiece=True).save_pretrained(stranger)
    small |= {"backend": spec, "decoders": ["sample"], "evaluator": small["model"]}
    monkeypatch.setattr(OpenAi, "sample", lambda *_: pytest.fail("the run began"))
    for change, message in [
        # llama-server's `echo` gives nothing for the prompt.
        ({"evaluator": None}, "local evaluator"),
        ({"backend": f"openai:base_url={url}"}, "serves 'tiny.gguf'.*served-as="),
        ({"backend": spec.replace("/v1", "")}, "ends in /v1"),
        ({"model": stranger}, "for token"),
        ({"decoders": ["sample", "epsilon"]}, "with epsilon"),
        ({"decoders": ["sample", "beam"]}, "beam needs a backend"),
        ({"data": tiny.documents(40, 200), "max_new_tokens": 125}, "context of 128"),
    ]:
        with pytest.raises(UserError, match=message):
            daemon_eval.run(**small | change)
    monkeypatch.delenv("DAEMON_EVAL_API_KEY")
    with pytest.raises(UserError, match=r"401.*DAEMON_EVAL_API_KEY"):
        daemon_eval.run(**small)


def test_lm_eval_generates_on_the_server_and_scores_on_no_other_weights(spec, tiny_folder):
    pytest.importorskip("lm_eval")
    from lm_eval.api.instance import Instance

    from daemon_eval.lm_eval.model import DaemonLM

    model = DaemonLM(tiny_folder, "sample", backend=spec, seed=0)
    asked = Instance("generate_until", {}, ("the", {"until": [], "max_gen_toks": 8}), 0)
    expected = daemon_eval.generate(["the"], model=tiny_folder, backend=spec, max_new_tokens=8)
    assert model.generate_until([asked]) == expected
    with pytest.raises(UserError, match="local-completions"):
        model.loglikelihood([Instance("loglikelihood", {}, ("the", " ship"), 0)])


def test_xtc_that_leaves_it_to_chance_gets_no_seed(backend):
    """With a seed, the server's coin for XTC would decide the token too."""
    seeded, by_chance = (Request(8, count=4, xtc=xtc) for xtc in (1.0, 0.5))
    assert texts(backend.sample(PROMPTS, seeded)) == texts(backend.sample(PROMPTS, seeded))
    assert {seed_of(by_chance, prompt, 0) for prompt in PROMPTS} == {-1}
    assert texts(backend.sample(PROMPTS, by_chance)) != texts(backend.sample(PROMPTS, by_chance))
