"""The commands that plugins register, their help, and their completion in a shell."""

import os
import re
import shlex
import subprocess
import sys
from importlib.metadata import version

import click
import pytest

from daemon_eval.cli import main
from daemon_eval.cli.commands import load_commands

COMMANDS = [
    *("run", "score", "report", "export", "fit", "generate", "tune"),
    *("human", "human sheet", "human rank", "human correlate"),
    *("plugins", "plugins list", "plugins new", "plugins check"),
]
PLUGIN = """
import click
from daemon_eval import hookimpl

@click.command()
@click.option("--name", default="world")
def greet(name):
    "Say hello."
    print("Hello,", name)

@hookimpl
def register_commands(register):
    register("hello", {target})
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Install a distribution whose one module, with this source, is a plugin."""

    def write(source):
        (info := tmp_path / "greeter-1.0.dist-info").mkdir()
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: greeter\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text("[daemon_eval]\ngreeter = greeter\n")
        (tmp_path / "greeter.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)

    yield write
    sys.modules.pop("greeter", None)


def test_an_installed_plugin_adds_a_command_under_its_own_topic(install, capsys):
    install(PLUGIN.format(target="greet"))
    assert main(["hello"]) == 0
    assert capsys.readouterr().out == "Hello, world\n"
    assert main(["--help"]) == 0
    assert capsys.readouterr().out.endswith("From the plugin greeter 1.0:\n  hello  Say hello.\n")


def test_a_command_that_is_not_of_click_is_refused_by_its_plugins_name(install, capsys):
    install(PLUGIN.format(target="greet.callback"))
    assert main(["hello"]) == 2
    message = capsys.readouterr().err
    assert "'hello' from greeter 1.0" in message and "Register a click command" in message


@pytest.mark.parametrize(
    ("source", "warning"), [("import missing_package", "failed to load"), ("", "registers nothing")]
)
def test_a_broken_plugin_gets_one_warning_and_the_others_work(install, source, warning):
    install(source)
    command = [sys.executable, "-W", "always", "-m", "daemon_eval.cli", "plugins", "list"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stderr.count(warning) == 1 and "greeter 1.0" in done.stderr
    assert "nucleus" in done.stdout


def test_the_version_is_printed(capsys):
    assert main(["--version"]) == 0
    assert capsys.readouterr().out == f"daemon-eval {version('daemon-eval')}\n"


def test_help_is_grouped_by_topic(capsys):
    assert main(["-h"]) == 0
    assert re.search(r"^Compare decoders:\n  run .*\n  score ", capsys.readouterr().out, re.M)
    assert main(["run", "-h"]) == 0
    assert re.search(
        r"^Model:\n  --model ID [^:]*\[default:\s+gpt2]", capsys.readouterr().out, re.M
    )


@pytest.mark.parametrize("name", COMMANDS)
def test_each_commands_help_has_an_example_that_parses(name, capsys):
    assert main([*name.split(), "-h"]) == 0
    example = re.search(rf"daemon-eval ({name} .*|{name})$", _examples(capsys), re.M)
    command, words = load_commands(), shlex.split(example[1])
    parent = click.Context(command, **command.context_settings)
    while isinstance(command, click.Group):
        command = command.commands[words.pop(0)]
    assert command.make_context(name, words, parent).args == []


def _examples(capsys):
    return capsys.readouterr().out.partition("Example:")[2].replace("\\\n", "")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("hu", "plain,human"),
        ("human ra", "plain,rank"),
        ("run --eval-s", "plain,--eval-size"),
        ("run --decoder nuc", "plain,nucleus"),
        ("generate Hello --decoder gre", "plain,greedy"),
        ("score a --metric seq", "plain,seq-rep-"),
        ("fit --backend open", "plain,openai"),
        ("report a --format mar", "plain,markdown"),
        ("run --data my", "file,my"),
        ("run --tune --json my", "file,my"),
    ],
)
def test_a_shell_completes_commands_flags_and_names(line, expected, monkeypatch, capsys):
    monkeypatch.setenv("_DAEMON_EVAL_COMPLETE", "bash_complete")
    monkeypatch.setenv("COMP_WORDS", f"daemon-eval {line}")
    monkeypatch.setenv("COMP_CWORD", str(len(line.split())))
    assert main([]) == 0
    assert capsys.readouterr().out.split()[0] == expected


def test_a_shell_is_given_its_script(monkeypatch, capsys):
    monkeypatch.setenv("_DAEMON_EVAL_COMPLETE", "zsh_source")
    assert main([]) == 0
    assert "#compdef daemon-eval" in capsys.readouterr().out
