"""On a stand-in for a hosted API, `openai-chat` sends what it may, and refuses what is ignored."""

import logging
import time
import traceback

import pytest

import daemon_eval
import faulty
import tiny
from daemon_eval import UNFINISHED, Conversation, Model, Prompt, Request, UserError
from daemon_eval.harness.settings import DEFAULTS
from daemon_eval_plugins.backends.openai_chat import OpenAiChat

KEY = "sk-never-shown"
NAME = "big-model:latest"
PROMPTS = tiny.prompts("the old ship")
PROTOCOL = {"model", "messages", "max_tokens", "seed", "temperature", "top_p"}
PROTOCOL |= {"presence_penalty", "frequency_penalty"}


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("DAEMON_EVAL_API_KEY", KEY)
    with faulty.serving(NAME, faulty.Hosted) as made:
        yield made


@pytest.fixture
def connect(server):
    def connected(**options):
        backend = OpenAiChat(Model(NAME), server.url, **options)
        backend.check_request(Request(4))
        server.seen.clear()
        return backend

    return connected


@pytest.fixture
def settings(server, tiny_folder, monkeypatch):
    monkeypatch.setitem(DEFAULTS, "model", tiny_folder)
    return {"model": NAME, "backend": f"openai-chat:base_url={server.url}", "max_new_tokens": 8}


@pytest.fixture
def run_settings(settings):
    data = list(zip(tiny.documents(24, 4), tiny.documents(24, 6, seed=1), strict=True))
    return settings | {"data": data, "metrics": ["tok-rep-8", "exp-entropy"], "progress": False}


def refusal(message):
    return 400, {"error": {"message": message}}


def says(**message):
    return lambda reply: reply["choices"][0].update(message=message)


def test_only_the_protocols_fields_are_sent_and_all_of_them(server, connect):
    turns = [("system", "Be brief."), ("user", "a"), ("assistant", "b"), ("user", "c")]
    messages = [{"role": role, "content": text} for role, text in turns]
    connect().sample([Prompt("one", Conversation(messages))], Request(4, top_p=0.9))
    body = server.seen[-1]
    assert body.keys() == PROTOCOL
    assert (body["model"], body["messages"], body["top_p"]) == (NAME, messages, 0.9)


def test_a_run_needs_no_hugging_face_model_and_stores_no_key(
    server, run_settings, tiny_folder, tmp_path
):
    server.card = None  # It lists no models either.
    decoders = ["greedy", "nucleus", "daemon:candidates=2,temperature=1,proposal=nucleus"]
    run_settings |= {"decoders": decoders, "constraints": ["tok-rep-8"], "out": tmp_path}
    results = daemon_eval.run(**run_settings)
    assert len(results.rows) == 4
    assert all(row.metrics["exp-entropy"].value > 1 for row in results.rows)
    assert results.settings["tokenizer"] == results.settings["evaluator"] == tiny_folder
    notes = " ".join(results.notes)
    assert "--tokenizer ID and --evaluator ID" in notes and "rules of its own" in notes
    assert ("Authorization", f"Bearer {KEY}") in server.headers
    stored = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert len(stored) > 3 and not any(KEY.encode() in each for each in stored)


def test_a_servers_name_for_a_model_is_not_taken_for_a_hub_id(settings, monkeypatch):
    monkeypatch.setattr(Model, "generation_settings", {"do_sample": True, "temperature": 1})
    with pytest.raises(UserError, match="generation config"):
        daemon_eval.Generator("model-card", **settings | {"model": "gpt2"})


def test_anything_but_a_chat_is_refused_before_any_request(server, run_settings):
    for change in ({"data": tiny.documents(40), "prompt_tokens": 4}, {"chat": False}):
        with pytest.raises(UserError, match="only replies to messages"):
            daemon_eval.run(**run_settings | change, decoders=["sample"])
    assert server.seen == []


@pytest.mark.parametrize(
    ("dropped", "asked", "name"),
    [
        (None, {"top_k": 5}, "top_k"),
        (None, {"min_p": 0.1}, "min_p"),
        (None, {"repetition_penalty": 1.1}, "repetition_penalty"),
        (None, {"dry": 0.8}, "dry"),
        (None, {"top_p": 0.9, "temperature": 0.8, "order": "llama.cpp"}, "order"),
        (None, {"bias": {3: 1}}, "bias"),
        (None, {"template_options": {"enable_thinking": True}}, "enable_thinking"),
        (None, {"template_options": {"reasoning_effort": "low"}}, "reasoning_effort"),
        ("temperature", {}, "temperature"),
        ("top_p", {"top_p": 0.9}, "top_p"),
        ("presence_penalty", {"presence_penalty": 0.5}, "presence_penalty"),
    ],
)
def test_what_the_server_would_ignore_is_refused_by_name(server, dropped, asked, name):
    server.before = lambda body: body.pop(dropped, None) and None
    with pytest.raises(UserError, match=name.replace("_", ".")):
        OpenAiChat(Model(NAME), server.url).check_request(Request(4, **asked))


def test_a_rule_beyond_the_protocol_is_sent_where_it_takes_effect(server, connect):
    server.before = lambda body: body.get("top_k") == 1 and body.update(temperature=0)
    connect().sample(PROMPTS, Request(4, top_k=5, presence_penalty=0.5))
    assert server.seen[-1].keys() == {*PROTOCOL, "top_k"}
    assert (server.seen[-1]["top_k"], server.seen[-1]["presence_penalty"]) == (5, 0.5)


def test_a_server_that_gives_copies_is_refused(server, connect):
    server.before = lambda body: body.update(seed=0)
    with pytest.raises(UserError, match="copies"):
        connect()


def test_a_strict_reasoning_model_is_sampled_as_it_is_and_in_no_other_way(server, connect):
    def refuse(body):
        if "max_tokens" in body:
            return refusal("'max_tokens' is not supported. Use 'max_completion_tokens' instead.")
        if body.get("temperature", 1) != 1:
            return refusal("Only the default temperature is supported.")
        unknown = sorted(body.keys() & {"top_p", "seed", "presence_penalty"})
        return unknown and refusal(f"Unsupported parameter: '{unknown[0]}'.")

    def hide_reasoning(reply):
        reply["usage"]["completion_tokens_details"] = {"reasoning_tokens": 20}

    server.before, server.after = refuse, hide_reasoning
    backend = connect()
    ((drawn,),) = backend.sample(PROMPTS, Request(4))
    assert len(drawn.text.split()) == 4
    assert "presence_penalty, seed, top_p" in backend.notes()[-1]
    for asked, name in [({"temperature": 0}, "temperature"), ({"top_p": 0.9}, "temperature|top_p")]:
        with pytest.raises(UserError, match=name):
            backend.check_request(Request(4, **asked))


def test_ollama_behind_a_gateway_is_refused_since_its_defaults_would_apply(server, connect):
    server.after = lambda reply: reply.update(system_fingerprint="fp_ollama")
    with pytest.raises(UserError, match="top_k"):
        connect()


@pytest.mark.parametrize(
    "message",
    [
        {"reasoning_content": "hmm. STOP", "content": "\n\nthe ship STOP the"},
        {"reasoning": "hmm. STOP", "content": "the ship STOP the"},
        {"content": "<think>hmm. STOP</think>\n\nthe ship STOP the"},
    ],
)
def test_reasoning_is_kept_out_of_the_answer(server, settings, message):
    generator = daemon_eval.Generator("sample", **settings | {"max_new_tokens": 32})
    server.after = says(**message)
    assert generator.generate("the") == "the ship STOP the"
    ((drawn,),) = generator.context.sample(PROMPTS, Request(32, stops=(" STOP",)))
    assert drawn.text == "the ship"


def test_a_reply_that_ran_into_the_limit_says_so(server, connect):
    backend = connect()
    details = [backend.sample(PROMPTS, Request(n))[0][0].details for n in (4, 40)]
    assert details == [{"cut_off": True}, {}]
    server.after = says(content=None, reasoning_content="hmm")
    ((drawn,),) = backend.sample(PROMPTS, Request(4))
    assert (drawn.text, drawn.details) == ("", {"cut_off": True, UNFINISHED: True})


def test_a_filtered_reply_is_reported_and_a_broken_one_is_an_error(server, connect):
    backend = connect()
    server.after = lambda reply: reply["choices"][0].update(finish_reason="content_filter")
    with pytest.warns(UserWarning, match="content filter"):
        backend.sample(PROMPTS, Request(4))
    server.after = lambda reply: reply["choices"][0].update(finish_reason="error")
    with pytest.raises(UserError, match="reason 'error'"):
        backend.sample(PROMPTS, Request(4))


def test_a_429_is_retried_no_sooner_than_the_server_asks(server, connect):
    backend, times = connect(), []
    server.retry_after_ms = 700  # The client's own first wait is at most 500 ms.
    server.before = lambda _: times.append(time.monotonic()) or (len(times) == 1 and (429, {}))
    backend.sample(PROMPTS, Request(4))
    assert times[1] - times[0] >= 0.7 and server.seen[0] == server.seen[1]


def test_requests_keep_to_a_rate(connect):
    backend, start = connect(requests_per_minute=3000), time.monotonic()
    backend.sample(PROMPTS, Request(4, count=21))
    assert time.monotonic() - start >= 20 * 60 / 3000


@pytest.mark.parametrize("status", [400, 401, 307])
def test_no_error_or_log_shows_the_key(server, connect, caplog, status):
    caplog.set_level(logging.DEBUG)
    server.before = lambda _: (status, {"error": {"message": f"no good: {KEY}"}})
    with pytest.raises(UserError, match=f"answered {status}.*no good") as caught:
        connect()
    assert len(server.seen) == 1
    assert KEY not in "".join(traceback.format_exception(caught.value)) + caplog.text


def test_vllm_is_sent_every_setting(server):
    server.card = {"id": NAME, "owned_by": "vllm"}
    OpenAiChat(Model(NAME), server.url).sample(PROMPTS, Request(4))
    body = server.seen[-1]
    assert (body["top_k"], body["min_p"], body["repetition_penalty"]) == (-1, 0, 1)
    assert body["chat_template_kwargs"] == {"enable_thinking": False}


def test_lm_eval_takes_no_log_likelihoods_from_local_weights(settings, run_settings):
    pytest.importorskip("lm_eval")
    from daemon_eval.lm_eval.model import DaemonLM

    decoder = "daemon:candidates=2,temperature=1,proposal=nucleus"
    saved = daemon_eval.fit(
        decoder, **settings, data=run_settings["data"], constraints=["tok-rep-8"], progress=False
    )
    with pytest.raises(UserError, match="not from the server's"):
        DaemonLM(decoder=saved, backend=settings["backend"]).loglikelihood_rolling([])
