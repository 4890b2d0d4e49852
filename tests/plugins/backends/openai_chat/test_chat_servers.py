"""On a real Ollama and a real llama-server, `openai-chat` agrees with the local backend."""

from collections import Counter
from contextlib import ExitStack
from dataclasses import replace

import pytest
from scipy.stats import chi2_contingency

import daemon_eval
import llama
import ollama
import tiny
from daemon_eval import Conversation, Model, Prompt, Request, UserError
from daemon_eval_plugins.backends.openai_chat import OpenAiChat

NAME = "tiny"
TEMPLATE = "{% for turn in messages %}{{ turn.content }} and {% endfor %}"
# Any one of the servers' own defaults would spoil a request that left it to them.
MODELFILE = """
TEMPLATE "{{ range .Messages }}{{ .Content }} and {{ end }}"
PARAMETER top_k 1
PARAMETER top_p 0.1
PARAMETER min_p 0.9
PARAMETER typical_p 0.1
PARAMETER temperature 0.1
PARAMETER repeat_penalty 3
PARAMETER presence_penalty 2
"""
FLAGS = [*llama.OWN_DEFAULTS, *llama.FLOAT32, "--alias", NAME, "--parallel", 4, "--ctx-size", 512]
# Ollama runs some models on llama.cpp, and others on an engine of its own.
ORDERS = {"llama-server": "llama.cpp", "ollama": "llama.cpp", "ollama-engine": "transformers"}
PROMPTS = tiny.prompts("the old ship")


@pytest.fixture(scope="module")
def local():
    module, tokenizer = tiny.model("llama"), tiny.tokenizer(chat_template=TEMPLATE)
    # Chat servers drop special tokens and half characters, so none of these is ever the likeliest.
    halves = [n for n in range(len(tokenizer)) if not tokenizer.decode([n]).isascii()]
    module.lm_head.weight.data[[0, 1, *halves]] = 0
    return tiny.backend(module, tokenizer)


@pytest.fixture(scope="module")
def folder(local, tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("chat"))
    local.model.loaded.save_pretrained(folder)
    local.tokenizer.inner.save_pretrained(folder)
    llama.convert(folder, f"{folder}/tiny.gguf")
    return folder


@pytest.fixture(scope="module")
def backends(folder):
    """Return a function from a kind of server to a backend on it. Each is started once."""
    started = {}

    def backend_on(kind):
        if not (llama if kind == "llama-server" else ollama).PROGRAM:
            pytest.skip(f"{kind} is not installed")
        if kind not in started:
            if kind == "llama-server":
                url = stack.enter_context(llama.serving(f"{folder}/tiny.gguf", *FLAGS))
            else:
                own_engine = str(kind == "ollama-engine")
                server = stack.enter_context(ollama.serving(OLLAMA_NEW_ENGINE=own_engine))
                server.create(NAME, f"{folder}/tiny.gguf", MODELFILE)
                server.create("pirate", f"{folder}/tiny.gguf", f"{MODELFILE}SYSTEM old ship")
                server.create("bare", f"{folder}/tiny.gguf")
                url = server.url
            started[kind] = OpenAiChat(Model(NAME), url, concurrency=4)
        return started[kind]

    with ExitStack() as stack:
        yield backend_on


def texts(groups):
    """Keep to ASCII, since each server has its own way with half a character."""
    return [x.text.encode("ascii", "ignore").decode() for group in groups for x in group]


def agreement(one, other):
    """Return the p-value for two lists of draws having the same distribution."""
    common = {text for text, count in Counter(one + other).items() if count >= 40}
    counts = [Counter(text if text in common else None for text in side) for side in (one, other)]
    return chi2_contingency([[c[text] for text in counts[0] | counts[1]] for c in counts]).pvalue


@pytest.mark.parametrize("kind", ORDERS)
def test_a_greedy_conversation_is_the_local_one(backends, local, kind):
    turns = [("system", "old"), ("user", "ship"), ("assistant", "the town"), ("user", "a")]
    chat = Conversation({"role": role, "content": text} for role, text in turns)
    prompts, request = [*PROMPTS, Prompt("chat", chat)], Request(12, temperature=0, chat=True)
    served, own = (each.sample(prompts, request) for each in (backends(kind), local))
    assert texts(served) == texts(own)
    # The first text ends by itself, just within the limit, and the second does not.
    assert [len(drawn.token_ids) for (drawn,) in own] == [11, 12]
    assert [drawn.details for (drawn,) in served] == [{}, {"cut_off": True}]


@pytest.mark.parametrize("kind", ORDERS)
def test_a_stack_draws_as_it_does_locally_in_the_order_asked(backends, local, kind):
    request = Request(1, count=150, temperature=0.3, top_k=60, top_p=0.5, min_p=0.05, chat=True)
    for order in ("transformers", "llama.cpp"):
        asked = replace(request, order=order)
        if kind != "llama-server" and order != ORDERS[kind]:
            with pytest.raises(UserError, match=f"order={ORDERS[kind]}"):
                backends(kind).check_request(asked)
            continue
        served = texts(backends(kind).sample(PROMPTS, asked))
        for other in ("transformers", "llama.cpp"):
            own = texts(local.sample(PROMPTS, replace(request, order=other, count=1500)))
            assert (agreement(served, own) > 0.001) == (other == order)


@pytest.mark.parametrize("kind", ORDERS)
def test_no_default_truncates_plain_sampling(backends, kind):
    # Ollama's top_k is 40 unless it is told otherwise.
    assert len(set(texts(backends(kind).sample(PROMPTS, Request(1, count=150))))) > 40


def test_half_a_character_is_no_error_though_llama_servers_chat_route_fails_on_it(backends):
    (drawn,) = backends("llama-server").sample(PROMPTS, Request(16, count=4, temperature=2))
    assert any("\ufffd" in each.text for each in drawn)


@pytest.mark.parametrize("kind", ["llama-server", "ollama"])
def test_a_repetition_penalty_gives_the_local_text(backends, local, kind):
    request = Request(24, temperature=0, repetition_penalty=0.7, chat=True)
    served = texts(backends(kind).sample(PROMPTS, request))
    assert served == texts(local.sample(PROMPTS, request))
    assert served != texts(local.sample(PROMPTS, replace(request, repetition_penalty=1)))


@pytest.mark.parametrize(
    ("kind", "asked"),
    [
        ("ollama", {"dry": 0.8}),
        ("ollama", {"mirostat": 5}),
        ("ollama-engine", {"typical_p": 0.5}),
        ("ollama-engine", {"repetition_penalty": 1.1}),
        ("llama-server", {"eta": 0.1}),
    ],
)
def test_what_the_server_would_ignore_is_refused_by_name(backends, kind, asked):
    with pytest.raises(UserError, match=next(iter(asked)).replace("_", ".").removesuffix(".p")):
        backends(kind).check_request(Request(4, **asked))


@pytest.mark.parametrize("kind", ["llama-server", "ollama"])
def test_bad_input_is_refused_before_any_long_work(backends, kind):
    backend = backends(kind)
    with pytest.raises(UserError, match=r"serves '.*tiny.*not 'other'"):
        OpenAiChat(Model("other"), backend.base_url).check_request(Request(4))
    backend.check_length(["the ship " * 40], Request(20))
    with pytest.raises(UserError, match="context of 128"):
        backend.check_length(["the ship " * 40], Request(60))
    with pytest.raises(UserError, match="context"):
        backend.check_length(["the ship " * 200], Request(1))
    with pytest.raises(UserError, match="thinking"):
        backend.check_request(Request(4, template_options={"enable_thinking": True}))


def test_an_ollama_model_needs_a_template_and_its_system_message_is_reported(backends):
    url = backends("ollama").base_url
    with pytest.raises(UserError, match="no chat template"):
        OpenAiChat(Model("bare"), url).check_request(Request(4))
    assert "'old ship'" in OpenAiChat(Model("pirate"), url).notes()[0]
    assert backends("ollama").notes() == []


def test_a_fit_on_ollama_holds_for_that_model_and_no_other(backends, folder):
    spec = f"openai-chat:base_url={backends('ollama').base_url}"
    data = list(zip(tiny.documents(16, 4), tiny.documents(16, 6, seed=1), strict=True))
    settings = {"model": NAME, "backend": spec, "tokenizer": folder, "max_new_tokens": 8}
    decoder = "daemon:candidates=2,temperature=1"
    fit = daemon_eval.fit(decoder, data=data, constraints=["tok-rep-8"], progress=False, **settings)
    assert len(daemon_eval.Generator(fit, backend=spec).generate(["the", "a"])) == 2
    with pytest.raises(UserError, match="This fit is for"):
        daemon_eval.Generator(fit, backend=spec, model="pirate")
