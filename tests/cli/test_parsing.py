"""What a command line passes on to the Python function behind its command."""

import os
import shlex

import pytest

import daemon_eval
from daemon_eval.cli import main


class Called(Exception):
    pass


@pytest.fixture
def passed_on(monkeypatch):
    def record(*arguments, **keywords):
        raise Called(*arguments, keywords)

    for name in ("run", "study", "score_files", "generate", "fit", "tune", "report"):
        monkeypatch.setitem(vars(daemon_eval), name, record)
    monkeypatch.setattr(os, "environ", {})

    def call(line):
        with pytest.raises(Called) as called:
            main(shlex.split(line))
        return list(called.value.args)

    return call


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("run", [{}]),
        ("run --model gpt2 --seed=0", [{"model": "gpt2", "seed": 0}]),
        ("run --tune", [{"tune": "verdict"}]),
        ("run --tune --out x", [{"tune": "verdict", "out": "x"}]),
        ("run --tune study.toml", [{"tune": "study.toml"}]),
        ("run study.toml --tune", ["study.toml", {"tune": "verdict"}]),
        ("run --chat", [{"chat": True}]),
        ("run --no-chat", [{"chat": False}]),
        ("run --seeds 0,1", [{"seeds": [0, 1]}]),
        ("run --seeds 3 --seed -1", [{"seeds": 3, "seed": -1}]),
        ("run --decoder a --decoder=b:p=1", [{"decoders": ["a", "b:p=1"]}]),
        ("run --constrain a --plugin b.py", [{"constraints": ["a"], "plugins": ["b.py"]}]),
        ("run --template-option a=True", [{"template_options": {"a": True}}]),
        ("score a b --prompt-field ''", [{"files": ["a", "b"], "prompt_field": ""}]),
        ("score a --no-quoted --no-echo", [{"files": ["a"], "quoted": False, "echo": False}]),
        ("fit --out mu.json", [{"out": "mu.json"}]),
        ("tune --judgments a b --out c", [{"judgments": ["a", "b"], "out": "c"}]),
        ("generate a -- --json -h", [["a", "--json", "-h"], {}]),
        ("generate '- Milk' -5 --seed 1", [["- Milk", "-5"], {"seed": 1}]),
        ("generate '-x=5 is it'", [["-x=5 is it"], {}]),
        ("report a --format b:c=1", [{"runs": ["a"], "format": "b:c=1"}]),
        ("report a --plugin b.py", [{"runs": ["a"], "plugins": ["b.py"]}]),
    ],
)
def test_only_what_was_given_is_passed_on(passed_on, line, expected):
    assert passed_on(line) == expected


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("", "Usage:"),
        ("walk", "walk"),
        ("run --colour", "--colour"),
        ("run --out --json", "'--out' requires an argument"),
        ("run --seeds some", "--seeds"),
        ("run --template-option a", "KEY=VALUE"),
        ("run a \x1b[2Jb\x07", r"b\x07"),
        ("fit", "--out"),
        ("tune --out a --tokenizer b", "--tokenizer"),
    ],
)
def test_a_wrong_command_line_is_explained_and_fails(passed_on, line, named, capsys):
    assert main(shlex.split(line)) == 2
    printed = capsys.readouterr()
    assert named in printed.err and printed.out == ""


def test_the_environment_gets_defaults_and_keeps_its_own_values(passed_on):
    os.environ.clear()
    os.environ["GOMP_SPINCOUNT"] = "1"
    passed_on("run")
    expected = {"GOMP_SPINCOUNT": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "THP_MEM_ALLOC_ENABLE": "1"}
    assert os.environ == expected
    passed_on("run --no-progress")
    assert os.environ == expected | {"HF_HUB_DISABLE_PROGRESS_BARS": "1"}


@pytest.mark.parametrize("words", [["--help"], ["-h"], ["--", "run", "--model=hf", "--", "-x"], []])
def test_all_that_follows_lm_eval_is_its_own(words, monkeypatch):
    pytest.importorskip("lm_eval")
    calls = []
    monkeypatch.setattr("daemon_eval.lm_eval.command.run_lm_eval", calls.append)
    assert main(["lm-eval", *words]) == 0
    assert calls == [tuple(words)]
