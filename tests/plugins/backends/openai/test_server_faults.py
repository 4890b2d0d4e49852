"""The `openai` backend copes, or says why not, when the server or the user makes a mistake."""

import logging
import multiprocessing
import re
import threading
import traceback

import pytest

import daemon_eval
import faulty
import tiny
from daemon_eval import Model, Request, UserError
from daemon_eval_plugins.backends.openai import OpenAi

KEY = "sk-never-shown"
PROMPTS = tiny.prompts("the old ship")


@pytest.fixture
def server(tiny_folder, monkeypatch):
    monkeypatch.setenv("DAEMON_EVAL_API_KEY", KEY)
    with faulty.serving(tiny_folder) as made:
        yield made


@pytest.fixture(scope="module")
def model(tiny_folder):
    return Model(tiny_folder)


@pytest.fixture
def connect(server, model):
    """Return a function that makes a backend which has found nothing wrong so far."""

    def connected(**options):
        backend = OpenAi(model, server.url, **options)
        backend.check_request(Request(4))
        server.seen.clear()
        return backend

    return connected


def test_429_and_500_are_retried_with_the_same_seed(server, connect):
    backend, statuses = connect(retries=2), [429, 500]
    expected = backend.sample(PROMPTS, Request(4))
    server.before = lambda _: statuses and (statuses.pop(), {})
    assert backend.sample(PROMPTS, Request(4)) == expected
    assert server.seen == [server.seen[0]] * 4


@pytest.mark.parametrize(
    ("status", "tries", "hint"),
    [
        (429, 3, "concurrency="),
        (500, 3, "retries="),
        (401, 1, "DAEMON_EVAL_API_KEY"),
        (307, 1, "/v1"),
    ],
)
def test_a_lasting_failure_is_one_error_without_the_key(
    server, connect, caplog, status, tries, hint
):
    backend = connect(retries=2)
    caplog.set_level(logging.DEBUG)
    server.before = lambda _: (status, {"error": {"message": f"no good: {KEY}"}})
    with pytest.raises(UserError, match=f"answered {status}.*no good.*{hint}") as caught:
        backend.sample(PROMPTS, Request(4))
    assert len(server.seen) == tries
    assert KEY not in "".join(traceback.format_exception(caught.value)) + caplog.text


def test_a_time_out_is_retried_and_then_reported(server, connect, model):
    release = threading.Event()
    backend = OpenAi(model, server.url, retries=1, timeout=0.5)
    server.before = lambda _: release.wait() and None
    try:
        with pytest.raises(UserError, match="timeout="):
            backend.sample(PROMPTS, Request(4))
    finally:
        release.set()
    assert len(server.seen) == 2


def test_no_unanswered_request_keeps_the_program_from_ending(server, connect):
    backend, release, both = connect(concurrency=2), threading.Event(), threading.Barrier(2)
    request, others = Request(4, count=8), set(threading.enumerate())
    first = request.stream(PROMPTS[0], 0) % 2**31

    def refuse_one_and_hang(body):
        if len(server.seen) <= 2:
            both.wait(30)
        return (400, {}) if body["seed"] == first else release.wait() and None

    server.before = refuse_one_and_hang
    try:
        with pytest.raises(UserError, match="answered 400"):
            backend.sample(PROMPTS, request)
        left = set(threading.enumerate()) - others
        assert left and all(thread.daemon for thread in left)
    finally:
        release.set()


def test_a_forked_process_goes_on_with_its_parents_backend(connect):
    backend, fork = connect(), multiprocessing.get_context("fork")
    expected, answers = backend.sample(PROMPTS, Request(4)), fork.Queue()
    child = fork.Process(target=lambda: answers.put(backend.sample(PROMPTS, Request(4))))
    child.start()
    try:
        assert answers.get(timeout=30) == expected
    finally:
        child.kill()


def test_what_was_set_for_other_services_is_not_sent_or_used(
    server, connect, tiny_folder, monkeypatch
):
    monkeypatch.delenv("DAEMON_EVAL_API_KEY")
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    for name in ("ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Gateway-Key: {KEY}")
    monkeypatch.setenv("no_proxy", "")
    with faulty.serving(tiny_folder) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        connect().sample(PROMPTS, Request(4))
    assert server.seen and not proxy.seen
    assert server.headers and KEY not in str(server.headers)


def test_requests_are_concurrent_and_bounded(server, connect):
    backend, together, running, most = connect(concurrency=3), threading.Barrier(3), [], []

    def enter(body):
        running.append(body)
        together.wait(30)
        most.append(len(running))

    server.before, server.after = enter, lambda _: running.pop()
    backend.sample(PROMPTS, Request(4, count=12))
    assert max(most) == 3


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda reply: reply["choices"].clear(), "gave no completion"),
        (lambda reply: reply.pop("usage"), "gave no completion"),
        (lambda reply: reply["usage"].update(completion_tokens=2), "2 tokens of 4"),
        (lambda reply: reply["usage"].update(prompt_tokens=1), "read 1 tokens"),
    ],
)
def test_a_short_reply_is_an_error(server, connect, spoil, message):
    backend, server.after = connect(), spoil
    with pytest.raises(UserError, match=message):
        backend.sample(PROMPTS, Request(4))


def test_half_a_reply_is_an_error(server, connect):
    backend, server.before = connect(), lambda _: (200, b'{"choices": [{"te')
    with pytest.raises(UserError, match="broken JSON"):
        backend.sample(PROMPTS, Request(4))


def test_a_text_may_end_early_only_where_the_request_allows(server, connect):
    def end(reply):
        reply["usage"]["completion_tokens"], reply["choices"][0]["finish_reason"] = 2, "stop"

    backend, server.after = connect(), end
    assert backend.sample(PROMPTS, Request(4))[0][0].generated_tokens == 2
    with pytest.raises(UserError, match="2 tokens of 4"):
        backend.sample(PROMPTS, Request(4, stop_at_eos=False))


def drop_special_tokens(reply):
    reply["choices"][0]["text"] = re.sub("<s>|<unk>", "", reply["choices"][0]["text"])


def test_special_tokens_are_asked_for_since_vllm_and_sglang_drop_them(server, connect):
    server.after = lambda reply: (
        server.seen[-1].get("skip_special_tokens", True) and drop_special_tokens(reply)
    )
    ((drawn,),) = connect().sample(PROMPTS, Request(2, bias={1: 100}))
    assert drawn.text == "<s><s>"


def test_a_server_that_always_drops_special_tokens_is_refused(server, connect):
    server.after = drop_special_tokens
    with pytest.raises(UserError, match="leaves special tokens"):
        connect()


def test_an_end_of_text_token_that_the_server_shows_is_left_out(server, connect):
    backend = connect()
    server.after = lambda reply: reply["choices"][0].update(text="ship</s>", finish_reason="stop")
    assert backend.sample(PROMPTS, Request(4))[0][0].text == "ship"


@pytest.mark.parametrize("opt_out", [("watermarking", False), ("watermark", {"enabled": False})])
def test_a_watermark_is_turned_off(server, connect, opt_out):
    # A watermark's key takes the seed's place. This one spares the first token, as vLLM's may.
    server.before = lambda body: (
        body["max_tokens"] > 1 and opt_out not in body.items() and body.update(seed=42)
    )
    (drawn,) = connect().sample(PROMPTS, Request(4, count=8))
    assert len({each.text for each in drawn}) == 8


def test_candidates_are_independent_though_n_is_ignored(connect):
    (drawn,) = connect().sample(PROMPTS, Request(4, count=8))
    assert len({each.text for each in drawn}) == 8


@pytest.mark.parametrize(
    ("forced", "decoder", "message"),
    [
        ({"seed": 0}, "sample", "copies.*watermark"),
        ({"top_k": 1}, "sample", "copies"),
        ({"logit_bias": {}}, "sample", "logit_bias"),
        ({"temperature": 1}, "sample", "with temperature"),
        ({"top_k": -1}, "top-k", "with top-k"),
        ({}, "typical", "with typical"),
        ({}, "best-of-n:proposal=eta,metric=diversity", "with eta"),
        ({}, "contrastive-search", "contrastive-search needs a backend"),
    ],
)
def test_what_the_server_would_ignore_is_refused_at_the_start(
    server, tiny_folder, forced, decoder, message
):
    server.before = lambda body: body.update(forced)
    with pytest.raises(UserError, match=message):
        daemon_eval.Generator(decoder, model=tiny_folder, backend=f"openai:base_url={server.url}")


def test_a_request_that_cannot_be_sent_whole_is_refused(server, connect):
    backend = connect()
    for asked, message in [
        ({"processors": (list,)}, "logits processor"),
        ({"prompt_bias": list}, "depends on the prompt"),
        ({"tilt": list}, "depends on the text so far"),
        ({"epsilon": 0.1}, "epsilon"),
        ({"top_k": 5, "top_p": 0.9}, "top-p together with top-k"),
        ({"temperature": 0.8, "top_p": 0.9, "order": "llama.cpp"}, "top-p before temperature"),
        ({"bias": {5: 101}}, "bias beyond"),
    ]:
        with pytest.raises(UserError, match=message):
            backend.sample(PROMPTS, Request(4, **asked))
    assert server.seen == []


def test_a_stack_is_sent_to_a_known_engine_if_it_has_that_order(server, connect):
    server.card["owned_by"] = "vllm"
    server.before = lambda body: body["top_p"] < 0.01 and body.update(top_k=1)
    backend = connect()
    backend.sample(PROMPTS, Request(4, temperature=0.7, top_k=20, top_p=0.8))
    assert [server.seen[-1][x] for x in ("temperature", "top_k", "top_p")] == [0.7, 20, 0.8]
    with pytest.raises(UserError, match="top-p before min-p"):
        backend.check_request(Request(4, top_p=0.8, min_p=0.1))
    with pytest.raises(UserError, match=r"presence-penalty.*had no effect"):
        backend.check_request(Request(4, presence_penalty=1))


def test_a_server_that_tempers_its_log_probabilities_gives_the_true_entropy(
    server, small, monkeypatch
):
    # The evaluator would take bfloat16 on a CPU that has it, and the server does not.
    monkeypatch.setattr("torch.cpu._is_avx512_bf16_supported", lambda: False)
    small |= {"decoders": ["sample:temperature=0.5"], "backend": f"openai:base_url={server.url}"}
    own, local = daemon_eval.run(**small), daemon_eval.run(**small, evaluator=small["model"])
    for one, other in zip(own.rows, local.rows, strict=True):
        expected = pytest.approx(other.metrics["exp-entropy"].value, rel=1e-3)
        assert one.metrics["exp-entropy"].value == expected
        assert one.perplexity is None


def shift(by):
    def spoil(logprobs):
        for top in logprobs["top_logprobs"][1:]:
            top["top"] += by

    return spoil


@pytest.mark.parametrize(
    "spoil",
    [
        lambda logprobs: logprobs.clear(),
        lambda logprobs: logprobs.update(token_logprobs=logprobs["token_logprobs"][-1:]),
        lambda logprobs: logprobs["token_logprobs"].__setitem__(2, None),
        shift(-107),  # The server gives logits in their place.
        shift(15),
    ],
)
def test_missing_or_false_log_probabilities_are_not_used(server, connect, spoil):
    backend = connect()
    server.after = lambda reply: spoil(reply["choices"][0]["logprobs"])
    assert "score" not in backend.abilities


@pytest.mark.filterwarnings("ignore:.*goes on without it")
def test_a_stopped_run_goes_on_with_less_concurrency_and_stores_no_key(server, small, tmp_path):
    def run(options):
        backend = f"openai:base_url={server.url},retries=0,{options}"
        return daemon_eval.run(**small | {"backend": backend, "out": tmp_path})

    small |= {"decoders": ["sample", "top-k:k=7"], "metrics": ["tok-rep-8"]}
    server.before = lambda body: body["top_k"] == 7 and (429, {"error": KEY})
    with pytest.raises(UserError, match="429"):
        run("concurrency=8")
    server.before = lambda _: None
    before = len(server.seen)
    assert len(run("concurrency=2").rows) == 3
    assert {body["top_k"] for body in server.seen[before:] if body["max_tokens"] > 1} == {7}
    assert ("Authorization", f"Bearer {KEY}") in server.headers
    stored = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert len(stored) > 3 and not any(KEY.encode() in each for each in stored)


def test_the_address_is_only_ever_the_one_given(server, tiny_folder, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    with_password = server.url.replace("//", f"//user:{KEY}@")
    for backend in [
        "openai",
        "openai:base_url=",
        "openai:base_url=http://127.0.0.1:PORT/v1",
        f"openai:base_url={with_password}",
        f"openai:base_url={server.url}?key={KEY}",
        f"openai:base_url={server.url},api_key={KEY}",
    ]:
        with pytest.raises(UserError, match=r"base.url") as caught:
            daemon_eval.generate("the", model=tiny_folder, backend=backend)
        assert KEY not in str(caught.value)
    assert server.seen == []


def test_openais_own_key_goes_to_no_other_host(monkeypatch):
    from daemon_eval_plugins.backends.connection import api_key_for

    monkeypatch.delenv("DAEMON_EVAL_API_KEY", raising=False)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    hosts = ["127.0.0.1:8000", "localhost", "localhost.invalid", "127.0.0.1.invalid:80"]
    assert [api_key_for(f"http://{host}/v1") for host in hosts] == [KEY, KEY, "", ""]
    roots = ["https://api.openai.com", "http://api.openai.com", "https://api.openai.com.invalid"]
    assert [api_key_for(f"{root}/v1") for root in roots] == [KEY, "", ""]
