"""A real llama-server, given an exported body, draws with the local backend's probabilities."""

import json
import math
import urllib.request
from collections import Counter
from dataclasses import replace

import pytest
from scipy.stats import chisquare

import daemon_eval
import llama
from daemon_eval_plugins.engines import llama_cpp_body

pytestmark = pytest.mark.skipif(not llama.PROGRAM, reason="llama-server is not installed")

TEXTS, SAME, DIFFERENT = 8, 1e-3, 0.1
# The server's own settings are all on, so each field that a body left out would show.
LEAKS = {
    "temperature": ("--temp", 0.5),
    "top_k": ("--top-k", 5),
    "top_p": ("--top-p", 0.8),
    "min_p": ("--min-p", 0.1),
    "typical_p": ("--typical", 0.8),
    "top_n_sigma": ("--top-nsigma", 0.5),
    "xtc_probability": ("--xtc-probability", 1),
    "repeat_penalty": ("--repeat-penalty", 1.5),
    "presence_penalty": ("--presence-penalty", 1),
    "frequency_penalty": ("--frequency-penalty", 0.5),
    "dry_multiplier": ("--dry-multiplier", 2),
    "dynatemp_range": ("--dynatemp-range", 0.5),
    "mirostat": ("--mirostat", 2),
}
PARAMETERS = [
    *("--samplers", "top_p;top_k", "--xtc-threshold", 0.3, "--repeat-last-n", 4),
    *("--dry-base", 3, "--dry-allowed-length", 4, "--dry-penalty-last-n", 5),
    *("--mirostat-lr", 0.5, "--mirostat-ent", 2),
]
STACK = "temperature=1.5,top-k=30,typical=0.9,top-p=0.9,min-p=0.05"
DRY = "sample:dry=0.8,dry-allowed-length=1"
SPECS = [
    *("sample", "greedy", "llama-cpp", "model-card", "llama-cpp:temperature=0,typical=0.5"),
    *(f"sample:{STACK}", f"sample:{STACK},order=llama.cpp"),
    "sample:repetition-penalty=1.3",
    "sample:repetition-penalty=1.3,penalty-window=8",
    "sample:presence-penalty=1.5,penalize-prompt=true",
    "sample:frequency-penalty=0.4,order=llama.cpp",
    "llama-cpp:repetition-penalty=1.2,presence-penalty=1,frequency-penalty=0.3,penalty-window=16",
    "sample:dry=0.8",
    *(DRY, f"{DRY},dry-breakers=[]"),
    "sample:dry=2,dry-base=1.2,dry-allowed-length=1,dry-window=12,dry-breakers=[w]",
    *("sample:top-n-sigma=0.5", "sample:top-n-sigma=0.5,temperature=2,top-p=0.9"),
    *("sample:xtc=1", "sample:xtc=1,temperature=0.7,xtc-threshold=0.05", "llama-cpp:xtc=1"),
    *("sample:mirostat=5", "llama-cpp:mirostat=3,mirostat-rate=0.3,temperature=1.3"),
    # In each of these, some tokens have a probability of 0 by the time of typical sampling.
    *("typical:mass=0.5,temperature=0.1", "sample:top-n-sigma=0.5,typical=0.5"),
]


@pytest.fixture(scope="module")
def url(gguf_file):
    flags = [*(word for flag in LEAKS.values() for word in flag), *PARAMETERS, *llama.FLOAT32]
    with llama.serving(gguf_file, *flags, "--parallel", 1, "--ctx-size", 128) as address:
        yield f"{address}/chat/completions"


def exported(spec, measured):
    settings = {"model": measured.folder, "system": measured.system}
    text = daemon_eval.export(spec, "llama.cpp", max_new_tokens=measured.length, **settings)
    return json.loads(text)


def drawn(url, body, measured, count=TEXTS):
    """Return each text's ids, and the log-probability with which the server says it drew them."""
    messages = [*body["messages"], {"role": "user", "content": measured.user}]
    asked = {"messages": messages, "logprobs": True, "top_logprobs": 1, "post_sampling_probs": True}
    texts = []
    for seed in range(count):
        data = json.dumps(body | asked | {"seed": seed}).encode()
        with urllib.request.urlopen(url, data, timeout=60) as reply:
            tokens = json.load(reply)["choices"][0]["logprobs"]["content"]
        texts.append(([x["id"] for x in tokens], sum(math.log(x["prob"]) for x in tokens)))
    return texts


@pytest.mark.parametrize("spec", SPECS)
def test_an_exported_body_gives_the_measured_probabilities(spec, url, measured):
    texts = drawn(url, exported(spec, measured), measured)
    assert measured.gap(measured.request(spec), texts) < SAME
    # The rule is at work on these texts, or its agreement would mean nothing.
    assert spec == "sample" or measured.gap(measured.request("sample"), texts) > DIFFERENT


@pytest.mark.parametrize(
    ("field", "spec"),
    [
        *((field, "sample") for field in LEAKS),
        *((f"dry_{x}", DRY) for x in ("base", "allowed_length", "penalty_last_n")),
        ("dry_sequence_breakers", f"{DRY},dry-breakers=[]"),
        ("repeat_last_n", "sample:repetition-penalty=1.3"),
        ("xtc_threshold", "sample:xtc=1"),
        *((f"mirostat_{x}", "sample:mirostat=5") for x in ("tau", "eta")),
    ],
)
def test_a_field_that_is_left_out_fails_that_check(field, spec, url, measured):
    body = exported(spec, measured)
    del body[field]
    assert measured.gap(measured.request(spec), drawn(url, body, measured)) > DIFFERENT


@pytest.mark.parametrize("orders", [("transformers", "llama.cpp"), ("llama.cpp", "transformers")])
def test_the_wrong_order_fails_that_check(orders, url, measured):
    wanted, other = (f"sample:temperature=1.5,min-p=0.1,order={order}" for order in orders)
    body = exported(wanted, measured) | {"samplers": exported(other, measured)["samplers"]}
    assert measured.gap(measured.request(wanted), drawn(url, body, measured)) > DIFFERENT


@pytest.mark.parametrize("spec", ["typical:mass=0.5", "sample:top-n-sigma=0.5"])
def test_a_ban_on_ending_leaves_the_other_rules_as_they_are_measured(spec, url, measured):
    request = replace(measured.request(spec), stop_at_eos=False)
    body = exported(spec, measured) | llama_cpp_body(request, measured.context.model.eos_ids)
    assert measured.gap(request, drawn(url, body, measured)) < SAME


def test_xtc_acts_as_often_as_it_is_measured_to(url, measured):
    """The server reports probabilities after XTC's coin, so this takes frequencies."""
    spec = "llama-cpp:top-k=6,xtc={}"
    body = exported(spec.format(0.5), measured) | {"max_tokens": 1}
    counts = Counter(ids[0] for ids, _ in drawn(url, body, measured, 300))

    def p_value(chance):
        request = replace(measured.request(spec.format(chance)), max_new_tokens=1)
        expected = measured.logprobs(request, [[token] for token in counts]).double().exp()
        assert expected.sum() == pytest.approx(1, abs=1e-4)
        return chisquare([*counts.values()], 300 * expected / expected.sum()).pvalue

    assert p_value(0.5) > 0.001
    assert p_value(0.2) < 1e-4 and p_value(0.8) < 1e-4
