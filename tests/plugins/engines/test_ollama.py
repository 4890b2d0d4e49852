"""On both of a real Ollama's runners, an exported Modelfile draws what the local backend draws.

Ollama reports no probabilities after its rules. So the backend scores Ollama's texts and its own,
and a Kolmogorov–Smirnov test compares the two sets of scores.
"""

import re

import pytest
from scipy.stats import ks_2samp

import daemon_eval
import ollama

pytestmark = pytest.mark.skipif(not ollama.PROGRAM, reason="ollama is not installed")

TEXTS, OWN_TEXTS, SAME, DIFFERENT = 40, 256, 1e-3, 1e-4
HOT, HOT_MIN_P = "sample:temperature=1.5", "sample:temperature=2,min-p=0.1"
SPECS = {
    "llama.cpp": [
        *(HOT_MIN_P, "sample:repetition-penalty=1.5"),
        "llama-cpp:typical=0.6,presence-penalty=1.5,frequency-penalty=0.5,penalty-window=16",
    ],
    "ollama": [f"{HOT_MIN_P},order=llama.cpp", f"{HOT},top-k=20,top-p=0.8"],
}


@pytest.fixture(scope="module")
def servers():
    with ollama.serving() as usual, ollama.serving(OLLAMA_NEW_ENGINE="1") as own:
        yield {"llama.cpp": usual, "ollama": own}


@pytest.fixture
def exported(measured, gguf_file):
    def export(spec, to="ollama", system=measured.system):
        settings = {"system": system, "max_new_tokens": measured.length}
        return daemon_eval.export(spec, to, model=gguf_file, **settings)

    return export


@pytest.fixture
def p_value(servers, measured, gguf_file):
    """Return a function that tests whether a Modelfile draws from a decoder's distribution."""
    tokenizer = measured.context.model.tokenizer.inner
    ids = {tokenizer.decode([token]): token for token in range(len(tokenizer))}

    def test(spec, runner, modelfile):
        server, request = servers[runner], measured.request(spec)
        name = server.create("tiny", gguf_file, modelfile + 'TEMPLATE "{{ .System }}{{ .Prompt }}"')
        chat = {"model": name, "messages": [{"role": "user", "content": measured.user}]}
        replies = [
            server.post("/api/chat", chat | {"logprobs": True, "options": {"seed": seed}})
            for seed in range(1, TEXTS + 1)
        ]
        assert ("--ollama-engine --model" in (server.home / "log").read_text()) == (
            runner == "ollama"
        )
        texts = [[ids[each["token"]] for each in reply["logprobs"]] for reply in replies]
        own = [each.proposal_logprob for each in measured.draw(request, OWN_TEXTS)]
        return ks_2samp(measured.logprobs(request, texts), own).pvalue

    return test


@pytest.mark.parametrize("runner", SPECS)
def test_one_modelfile_is_right_on_both_runners(runner, exported, p_value):
    assert p_value(HOT, runner, exported(HOT)) > SAME


@pytest.mark.parametrize(("runner", "spec"), [(r, spec) for r in SPECS for spec in SPECS[r]])
def test_a_modelfile_for_one_runner_is_right_on_it(runner, spec, exported, p_value):
    assert p_value(spec, runner, exported(spec, f"ollama:runner={runner}")) > SAME


@pytest.mark.parametrize(("left_out", "runner"), [("top_p", "llama.cpp"), ("top_k", "ollama")])
def test_a_parameter_that_is_left_out_fails_that_check(left_out, runner, exported, p_value):
    modelfile = re.sub(f"PARAMETER {left_out} .*\n", "", exported(HOT))
    assert p_value(HOT, runner, modelfile) < DIFFERENT


@pytest.mark.parametrize(
    ("spec", "written_for", "runner"),
    [
        (HOT_MIN_P, "ollama", "llama.cpp"),
        ("sample:repetition-penalty=1.5", "llama.cpp", "ollama"),
    ],
)
def test_the_other_runner_fails_that_check(spec, written_for, runner, exported, p_value):
    assert p_value(spec, runner, exported(spec, f"ollama:runner={written_for}")) < DIFFERENT


@pytest.mark.parametrize(
    "system",
    [
        'Say "yes"',
        '"',
        '""\nPARAMETER top_k 7\nTEMPLATE """x""" \t.',
        "\n # Brief.\r\n\tFROM {{ .Prompt }} naïve 日本語 \\n ",
        'Ends in """',
    ],
)
def test_a_system_prompt_stays_text(system, servers, exported, gguf_file):
    server = servers["llama.cpp"]
    name = server.create("quoted", gguf_file, exported("top-k:k=3", system=system))
    shown = server.post("/api/show", {"model": name})
    assert shown["system"] == system
    assert re.search(r"top_k +3\b", shown["parameters"])
