import itertools
import random
import re
import subprocess
import sys
from dataclasses import dataclass

import pytest

import tiny
from daemon_eval import Backend, Continuation, Decoder
from daemon_eval.authoring.conformance import (
    check_backend,
    check_decoder,
    check_metric,
    check_plugins,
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
    named = ["openai", *(spec.partition(":")[0] for spec in with_options)]
    named += ["bertscore", "classifier", "judge", "preference"]  # checked in their own tests
    entries = Registry().entries
    others = [
        n for kind in ("metric", "decoder", "backend") for n in entries[kind] if n not in named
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
    ]:
        with pytest.raises(AssertionError, match=message):
            check(plugin, **models)


@pytest.mark.parametrize("kind", ["metric", "decoder", "backend"])
def test_a_new_plugin_registers_its_name_and_conforms(kind, tmp_path, tiny_folder, capsys):
    assert main(["plugins", "new", str(tmp_path / "my-own"), "--kind", kind]) == 0
    (source,) = (tmp_path / "my-own").glob("daemon_eval_*.py")
    capsys.readouterr()
    assert main(["plugins", "check", "--plugin", str(source), "--model", tiny_folder]) == 0
    assert capsys.readouterr().out == f"ok      {kind} my-own\n"


def test_a_new_metrics_own_test_passes(tmp_path):
    main(["plugins", "new", str(tmp_path / "json")])
    tested = subprocess.run(
        [sys.executable, "-m", "pytest", "json"], cwd=tmp_path, capture_output=True
    )
    assert b"1 passed" in tested.stdout


@pytest.mark.parametrize("name", ["taken", "diversity", "two words"])
def test_new_overwrites_nothing_and_refuses_bad_names(tmp_path, name):
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken" / "pyproject.toml").write_text("mine")
    assert main(["plugins", "new", str(tmp_path / name)]) == 2
    assert [path.read_text() for path in tmp_path.glob("*/*")] == ["mine"]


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


@pytest.mark.parametrize("seed", range(5))
def test_rounding_fails_no_backend_but_a_shared_generator_does(tiny_folder, seed):
    @dataclass
    class Rounding(Backend):
        def sample(self, prompts, request):
            """Alone, one draw in ten goes another way."""
            streams = [[request.stream(p, n) for n in range(request.count)] for p in prompts]
            return [
                [Continuation(f" {(s + (s % 10 == 0 and len(prompts) == 1)) % 97}") for s in own]
                for own in streams
            ]

    @dataclass
    class Shared(Backend):
        def sample(self, prompts, request):
            draw = random.Random(request.seed).randrange
            return [[Continuation(f" {draw(97)}") for _ in range(request.count)] for _ in prompts]

    check_backend(Rounding, model=tiny_folder, seed=seed)
    with pytest.raises(AssertionError, match="reversed"):
        check_backend(Shared, model=tiny_folder, seed=seed)


def test_a_decoder_that_gets_only_the_shortest_prompt_of_a_batch_wrong_fails(models):
    def padded(prompts):
        is_padded = len(set(map(len, prompts))) > 1
        return [" b" if is_padded and not prompt else " a" for prompt in prompts]

    with pytest.raises(AssertionError, match="alone"):
        check_decoder(padded, **models)


@pytest.mark.real
def test_the_built_ins_conform_on_gpt2_in_its_default_precision():
    outcomes = check_plugins(["min-p", "transformers"])
    assert list(map(str, outcomes)) == ["ok      decoder min-p", "ok      backend transformers"]
