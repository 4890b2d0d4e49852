import itertools
import random
import re
from dataclasses import dataclass

import pytest

import tiny
from daemon_eval import Backend, Continuation, Decoder
from daemon_eval.authoring.conformance import (
    check_backend,
    check_decoder,
    check_metric,
    check_plugins,
    check_reporter,
)
from daemon_eval.cli import main
from daemon_eval.runtime.registry import Registry


@pytest.fixture
def models(tiny_folder, encoder_folder):
    return {"model": tiny_folder, "encoder": encoder_folder}


def test_the_built_ins_conform(models, tiny_folder, tmp_path):
    with_options = [
        "sir:mu=[3]",
        f"contrastive-decoding:amateur={tiny.save(tmp_path, seed=1)}",
        f"mauve:model={tiny_folder}",
        f"trained:model={tmp_path}",
    ]
    # `openai` is checked where a server runs.
    named = ["openai", "openai-chat", *(spec.partition(":")[0] for spec in with_options)]
    named += ["bertscore", "classifier", "judge", "preference"]  # Their own tests check these.
    entries = Registry().entries
    others = [
        n
        for kind in ("metric", "decoder", "backend", "reporter")
        for n in entries[kind]
        if n not in named
    ]
    specs = [re.sub("{.*}", "3", name) for name in others] + with_options
    outcomes = list(check_plugins(specs, **models))
    assert len(outcomes) > 20
    assert [str(each) for each in outcomes if each.verdict != "ok"] == []


def test_each_fault_is_caught(models):
    counter = itertools.count()

    @dataclass
    class Copies(Backend):
        def sample(self, prompts, request):
            return [[Continuation(" a")] * request.count for _ in prompts]

    for check, plugin, message in [
        (check_metric, lambda p, c: 1 / len(c), "ZeroDivisionError"),
        (check_metric, lambda p, c: float("inf"), "finite"),
        (check_metric, lambda p, c: 2.0 ** next(counter), "run again"),
        (check_decoder, lambda prompts: [str(random.random()) for _ in prompts], "same seed"),
        (check_decoder, lambda prompts: list(map(str, range(len(prompts)))), "reversed"),
        (check_decoder, lambda prompts: [str(len(prompts))] * len(prompts), "alone"),
        (check_decoder, lambda prompts: [prompt[0] for prompt in prompts], "IndexError"),
        (check_backend, Copies, "copies"),
        (check_reporter, lambda tables: None, "as text"),
        (
            check_reporter,
            lambda tables, texts: tables[0].texts[0]["no"] if texts else "",
            "KeyError",
        ),
        (
            check_reporter,
            lambda t: str([t[0].rows[0].metrics[n] for n in t[0].columns]),
            "KeyError",
        ),
        (
            check_reporter,
            lambda tables: f"{tables[0]['empty'].metrics['letters'].value:.1f}",
            "TypeError",
        ),
    ]:
        with pytest.raises(AssertionError, match=message):
            check(plugin, **models)


def test_a_failed_check_fails_the_command(tmp_path, capsys):
    (tmp_path / "bad.py").write_text("import no_such_module")
    with pytest.warns(UserWarning):
        assert main(["plugins", "check", "--plugin", str(tmp_path / "bad.py")]) == 1
    assert "FAILED" in capsys.readouterr().out


def test_a_decoder_is_checked_in_float32_unless_told_otherwise(tiny_folder):
    used = set()

    @dataclass
    class Spy(Decoder):
        def generate(self, prompts, context):
            used.add(context.backend.dtype)
            return [Continuation(" a") for _ in prompts]

    check_decoder(Spy, model=tiny_folder)
    assert used == {"float32"}
    check_decoder(Spy, model=tiny_folder, backend="transformers:dtype=bfloat16")
    assert used == {"float32", "bfloat16"}


@pytest.mark.real
@pytest.mark.slow
def test_the_built_ins_conform_on_gpt2_in_its_default_precision():
    outcomes = check_plugins(["min-p", "transformers"])
    assert list(map(str, outcomes)) == ["ok      decoder min-p", "ok      backend transformers"]
