"""A stack is restated where that is exact, and otherwise refused by name."""

import json
import pickle

import pytest

import daemon_eval
from daemon_eval import Request, UserError
from daemon_eval_plugins.engines import Inexpressible, sglang_body, vllm_body


def body(spec, to="vllm"):
    return json.loads(daemon_eval.export(spec, to))


@pytest.mark.parametrize(
    ("spec", "to", "named"),
    [
        ("sample:dry=0.8,xtc=0.5", "vllm", "dry or xtc"),
        ("typical", "vllm", "with typical"),
        ("sample:top-p=0.9,min-p=0.1", "vllm", "top-p before min-p"),
        ("llama-cpp:min-p=0", "vllm", "top-p before temperature"),
        ("sample:temperature=3", "vllm", "temperature=3. It takes 0.01 to 2"),
        ("sample:presence-penalty=2.5", "vllm", "presence-penalty=2.5"),
        ("sample:presence-penalty=1,penalize-prompt=true", "vllm", "counts the prompt"),
        ("sample:repetition-penalty=1.1,penalty-window=64", "vllm", "last 64 tokens"),
        ("sample:top-k=20,top-p=0.8", "sglang", "top-k before top-p"),
        ("sample:repetition-penalty=1.1", "sglang", "repetition-penalty"),
        ("sample:presence-penalty=1", "transformers", "presence-penalty"),
        ("llama-cpp", "transformers", "top-p before temperature"),
        ("sample:typical=0.5,top-p=0.9,order=llama.cpp", "transformers", "typical before top-p"),
        ("llama-cpp:temperature=0,typical=0.5,top-p=1,min-p=0", "transformers", "temperature"),
        ("sample:top-h=0.4,p-less=true", "llama.cpp", "top-h or p-less"),
        ("sample:presence-penalty=1", "llama.cpp", "penalize-prompt=true"),
        ("sample:mirostat=5,top-k=20", "llama.cpp", "mirostat together with top-k"),
        ("llama-cpp:top-n-sigma=1,typical=0.9", "llama.cpp", "top-n-sigma, typical and min-p"),
        ("biased:topic=1", "llama.cpp", "depends on the prompt"),
        ("sample:mirostat=5", "ollama:model=m", "with mirostat"),
        ("llama-cpp", "ollama:model=m", "both of its runners.*runner=llama.cpp"),
        ("min-p:temperature=1.5", "ollama:model=m", "min-p and a temperature"),
        ("nucleus:temperature=0.7", "ollama:model=m,runner=llama.cpp", "temperature before top-p"),
        ("sample:repetition-penalty=1.1", "ollama:model=m,runner=ollama", "repetition-penalty"),
    ],
)
def test_what_an_engine_would_apply_differently_is_refused_by_name(spec, to, named):
    with pytest.raises(UserError, match=named):
        daemon_eval.export(spec, to)


def test_a_vllm_body_sets_each_field_that_a_checkpoint_could_supply():
    found = body("sample:temperature=0.7,top-p=0.8,top-k=20,presence-penalty=1.5")
    given = {"temperature": 0.7, "top_p": 0.8, "top_k": 20, "presence_penalty": 1.5}
    off = {"min_p": 0, "repetition_penalty": 1, "frequency_penalty": 0, "max_tokens": None}
    assert found.items() >= (given | off).items()


def test_min_p_is_restated_where_the_temperature_moves():
    found = body("sample:temperature=2,top-k=20,min-p=0.04,order=llama.cpp")
    assert (found["temperature"], found["top_k"]) == (2, 20)
    assert found["min_p"] == pytest.approx(0.2)


def test_rules_that_greedy_decoding_never_feels_are_no_obstacle():
    assert body("llama-cpp:temperature=0,top-n-sigma=1") == body("greedy")
    assert body("sample:temperature=0,typical=0.5,mirostat=5") == body("greedy")


@pytest.mark.parametrize("write", [vllm_body, sglang_body])
def test_a_bias_is_sent_within_the_protocols_range(write):
    found = write(Request(8, bias={5: 1.5}, stop_at_eos=False), [2])
    assert found["logit_bias"] == {"5": 1.5, "2": -100} and found["ignore_eos"]
    with pytest.raises(Inexpressible, match="bias beyond") as caught:
        write(Request(8, bias={5: 101}))
    # A worker sends its errors back pickled.
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize(
    "text", ['a"""\nPARAMETER top_k 1', 'a""" \t\r', 'a""\u200b"\nb', "a\xa0b"]
)
def test_a_text_that_a_modelfile_would_change_is_refused(text):
    with pytest.raises(UserError, match="cannot hold the system prompt"):
        daemon_eval.export("sample", "ollama", model="m", system=text)
    with pytest.raises(UserError, match="cannot hold the model"):
        daemon_eval.export("sample", "ollama", model=text)


def test_a_modelfile_names_a_model_that_ollama_can_find(tmp_path, monkeypatch):
    with pytest.raises(UserError, match="starts from a model"):
        daemon_eval.export("sample", "ollama")
    with pytest.warns(UserWarning, match="not on Hugging Face"):
        daemon_eval.export("sample", "ollama", model="org/name")
    assert "\nFROM name:1b\n" in daemon_eval.export("sample", "ollama:model=name:1b", model="a/b")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a b.gguf").touch()
    assert f'FROM """{tmp_path}/a b.gguf"""' in daemon_eval.export(
        "sample", "ollama", model="a b.gguf"
    )


def test_a_generation_config_says_what_it_lacks():
    with pytest.warns(UserWarning) as caught:
        daemon_eval.export("sample", "transformers", system="Be brief.")
    ids, system = (str(each.message) for each in caught)
    assert "no end-of-text ids" in ids and "no place for the system prompt" in system
