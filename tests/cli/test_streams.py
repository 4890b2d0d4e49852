"""What the commands print, on a terminal and when redirected."""

import io
import json
import sys
import warnings
from dataclasses import replace
from pathlib import Path

import pytest

import daemon_eval
from daemon_eval.cli import main

STORED = Path(__file__).parents[1] / "results" / "format-1" / "run"
ESCAPES = "\x1b]0;title\x07\x1b[2J\x9b1m"
TEXT = f"naïve 日本語 {ESCAPES}"


class Stream(io.TextIOWrapper):
    def __init__(self, encoding, terminal):
        super().__init__(io.BytesIO(), encoding)
        self.isatty = lambda: terminal


@pytest.fixture
def printed(monkeypatch):
    def run(*arguments, encoding="utf-8", terminal=False):
        monkeypatch.setattr(sys, "stdout", stream := Stream(encoding, terminal))
        assert main(list(map(str, arguments))) == 0
        stream.flush()
        return stream.buffer.getvalue().decode(encoding if terminal else "utf-8")

    return run


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    results, folder = daemon_eval.Results.load(STORED), tmp_path_factory.mktemp("run")
    texts = [{**text, "text": TEXT} for text in results.texts]
    replace(results, texts=texts, notes=[TEXT]).save(folder)
    return folder


@pytest.mark.parametrize("flags", [[], ["--format=html"], ["--format=csv", "--texts"]])
def test_redirected_output_is_whole_whatever_the_locale(run, printed, flags):
    expected = printed("report", run, *flags)
    assert not expected.isascii()
    assert printed("report", run, *flags, encoding="cp1252") == expected


def test_a_terminal_is_given_what_it_can_show(run, printed):
    shown = printed("report", run, "--format=csv", "--texts", encoding="cp1252", terminal=True)
    assert r"naïve \u65e5\u672c\u8a9e" in shown


def test_a_page_sends_no_escape_to_a_terminal(run, printed):
    assert not set(printed("report", run, "--format=html", terminal=True)) & set("\x1b\x07\x9b\r")


def test_escapes_are_inert_on_a_terminal_and_kept_when_redirected(run, printed):
    flags = ["--format=csv", "--texts"]
    shown = printed("report", run, *flags, terminal=True)
    assert not set(shown) & set("\x1b\x07\x9b\r")
    assert r"\x1b[2J" in shown and r"\r" + "\n" not in shown
    assert ESCAPES in printed("report", run, *flags)


def test_a_plugins_words_are_inert_in_listings_and_warnings(printed, tmp_path):
    plugin = tmp_path / "mine.py"
    plugin.write_text(
        "from daemon_eval import hookimpl\n"
        f"def odd(prompt, continuation):\n    {TEXT!r}\n"
        "@hookimpl\ndef register_metrics(register):\n    register('odd', odd)\n",
        encoding="utf-8",
    )
    listing = ["plugins", "list", "--plugin", plugin]
    as_json = printed(*listing, "--json", terminal=True)
    assert any(TEXT in entry.values() for entry in json.loads(as_json)["metrics"])
    warning = warnings.formatwarning(TEXT, UserWarning, "", 0)
    for shown in (printed(*listing, terminal=True), as_json, warning):
        assert "title" in shown and not set(shown) & set("\x1b\x07\x9b")
