"""No work is lost, and nothing stale is served: kills, full disks, rivals and failing decoders."""

import errno
import io
import itertools
import json
import multiprocessing
import os
import random
import signal
import sys
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from pathlib import Path

import pytest

import daemon_eval
import tiny
import toy
from daemon_eval import (
    Corpus,
    Decoder,
    DecodersFailed,
    Document,
    Model,
    Results,
    Sampler,
    TextMetric,
    UserError,
)
from daemon_eval.cli import main
from daemon_eval.harness.table_builder import TableBuilder
from daemon_eval.reporting import page

FORK = multiprocessing.get_context("fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*The run goes on without it")


@dataclass
class Batched(toy.Toy):
    def batch_rows(self, prompts, request):
        return 8

    def score(self, prompts, texts, request, under=()):
        return super().score(prompts, [" a b c"] * len(texts), request, under)


@dataclass
class Lines(Corpus):
    path: str

    def read(self):
        return map(Document, Path(self.path).read_text().splitlines())

    def depends_on(self, context):
        return {"text": Path(self.path).read_text()}


@dataclass
class Weighted(TextMetric):
    path: str = "weight"

    def score(self, texts, context):
        return [int(Path(self.path).read_text()) * len(text.continuation) for text in texts]

    def depends_on(self, context):
        return {"weight": Path(self.path).read_text()}


@dataclass
class Quoting(Decoder):
    """It depends on a file only once it is fitted."""

    path: str | None = None

    def fit(self, examples, context):
        return {"path": "quotation"}

    def generate(self, prompts, context):
        return [Path(self.path).read_text()] * len(prompts)

    def depends_on(self, context):
        return {"text": self.path and Path(self.path).read_text()}


@dataclass(kw_only=True)
class Fails(Sampler):
    stage: str = "never"

    def fit(self, examples, context):
        return {"temperature": 1 / (self.stage != "fit")}

    def generate(self, prompts, context):
        if self.stage == "scoring":
            return [" !"] * len(prompts)
        return super().generate(prompts, context) if self.stage != "generation" else 1 / 0


def share_of_a(prompt, continuation):
    return continuation.count("a") / len(continuation.strip(" !"))


PLUGIN = f"""
import sys
from daemon_eval import hookimpl
tests = sys.modules[{__name__!r}]
@hookimpl
def register_backends(register): register("batched", tests.Batched)
@hookimpl
def register_corpora(register): register("lines", tests.Lines)
@hookimpl
def register_decoders(register):
    register("quoting", tests.Quoting)
    register("fails", tests.Fails)
@hookimpl
def register_metrics(register):
    register("weighted", tests.Weighted)
    register("a", tests.share_of_a)
    register("mine", lambda prompt, continuation: 1)
"""


@pytest.fixture
def quick(tiny_folder, tmp_path, monkeypatch):
    """Return settings for a run with no network to load and no charts to draw."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(page, "render", lambda tables: tables[0].signature)
    files = {"plugin.py": PLUGIN, "data": "\n".join(tiny.documents(30, 12)), "weight": "1"}
    for name, text in {**files, "quotation": " a"}.items():
        Path(name).write_text(text)
    return {
        "model": tiny_folder,
        "plugins": ["plugin.py"],
        "backend": "batched",
        "data": "lines:path=data",
        "decoders": ["sample", "daemon:candidates=4,temperature=1"],
        "metrics": ["a"],
        "constraints": ["a"],
        "prompt_tokens": 4,
        "max_new_tokens": 3,
        "fit_size": 10,
        "eval_size": 10,
        "progress": False,
    }


def untimed(results):
    def without_seconds(found):
        return {key: value for key, value in found.items() if key != "seconds"}

    return json.loads(results.to_json(), object_hook=without_seconds), list(results.texts)


def start(task):
    child = FORK.Process(target=task)
    child.start()
    return child


def ended(child):
    child.join(120)
    child.kill()
    return child.exitcode


def at_each_step(act, patch):
    """Call `act` before and after each batch is drawn, and each change to a file."""

    def around(original, counts=lambda *_, **__: True):
        def wrapped(*arguments, **options):
            if not counts(*arguments, **options):
                return original(*arguments, **options)
            act()
            result = original(*arguments, **options)
            act()
            return result

        return wrapped

    for owner, name in [(os, "fsync"), (os, "replace"), (os, "unlink"), (Batched, "sample")]:
        patch.setattr(owner, name, around(getattr(owner, name)))
    patch.setattr(io, "open", around(io.open, lambda file, mode="r", *_, **__: "w" in mode))


def steps_of(task):
    steps = itertools.count()
    with pytest.MonkeyPatch.context() as patch:
        at_each_step(steps.__next__, patch)
        task()
    return next(steps)


def kill_at(point, task):
    def doomed():
        steps = itertools.count()
        at_each_step(
            lambda: next(steps) == point and os.kill(os.getpid(), signal.SIGKILL),
            pytest.MonkeyPatch(),
        )
        task()

    assert ended(start(doomed)) == -signal.SIGKILL


def test_a_run_killed_at_twenty_random_points_goes_on_to_identical_results(quick, monkeypatch):
    steps = steps_of(lambda: daemon_eval.run(**quick, out="unbroken"))
    unbroken, units = Results.load("unbroken"), len(list(Path("unbroken/units").rglob("*.json")))
    for point in random.Random(0).sample(range(steps), 20):
        out = Path(f"killed-{point}")
        kill_at(point, lambda out=out: daemon_eval.run(**quick, out=out))
        done = {path: path.stat().st_ino for path in out.glob("units/*/*.json")}
        assert untimed(daemon_eval.run(**quick, out=out)) == untimed(unbroken)
        assert untimed(Results.load(out)) == untimed(unbroken)
        assert {path: path.stat().st_ino for path in done} == done  # None was made again.
        assert len(list(out.glob("units/**/*.json"))) == units


def belong_together(folder):
    results = Results.load(folder)
    page = (folder / "report.html").read_text()
    return page == results.signature and f"seed={results.texts[-1]['seed']}|" in page


def test_no_kill_leaves_one_runs_figures_beside_anothers_texts(quick):
    old, new = (daemon_eval.run(**quick | {"decoders": ["sample"]}, seed=s) for s in (0, 1))
    out = Path("out")
    for results in (new, old):
        results.save(out)
    for point in range(steps_of(lambda: new.save(out))):
        old.save(out)
        kill_at(point, lambda: new.save(out))
        assert not (out / "results.json").exists() or belong_together(out)


def test_two_processes_share_a_folder(quick):
    out, both = Path("out"), FORK.Barrier(3, timeout=60)

    def rival(seed):
        results = daemon_eval.run(**quick, seed=seed, out=out)
        for _ in range(30):
            both.wait()
            both.wait()
            results.save(out)

    rivals = [start(lambda seed=seed: rival(seed)) for seed in (0, 1)]
    for _ in range(30):
        both.wait()
        is_whole = belong_together(out)
        (out / "results.json").unlink()  # This makes both of them write.
        both.wait()
        assert is_whole
    assert list(map(ended, rivals)) == [0, 0]
    kept = sorted(map(Results.load, out.glob("runs/*")), key=lambda run: run.settings["seed"])
    assert list(map(untimed, kept)) == [untimed(daemon_eval.run(**quick, seed=s)) for s in (0, 1)]


@pytest.mark.parametrize("share", [0.3, 0.7, 0.95])
def test_a_full_disk_stops_the_run_and_is_no_decoders_failure(quick, monkeypatch, share):
    writes, room, rename = [], None, os.replace

    def write(*paths):
        writes.append(None)
        if room is not None and len(writes) > room:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        rename(*paths)

    monkeypatch.setattr(os, "replace", write)
    unbroken = daemon_eval.run(**quick, out="unbroken")
    room = int((1 + share) * len(writes))
    with pytest.raises(UserError, match="No space left"):
        daemon_eval.run(**quick, out="out")
    assert len(writes) == room + 1
    room = None
    assert untimed(daemon_eval.run(**quick, out="out")) == untimed(unbroken)


def test_a_finished_run_is_served_with_no_tokenizer_and_no_table(quick, monkeypatch):
    first = daemon_eval.run(**quick, out="out")
    daemon_eval.run(**quick, seed=1, out="out")
    monkeypatch.setattr(Model, "tokenizer", property(lambda _: pytest.fail("loaded")))
    monkeypatch.setattr(TableBuilder, "score", lambda *_: pytest.fail("computed"))
    for again in (daemon_eval.run(**quick, out="out"), Results.load("out")):
        assert (again.to_json(), again.texts) == (first.to_json(), first.texts)


def test_no_change_is_served_a_finished_runs_results(quick):
    quick |= {"decoders": ["quoting", "sir:mu=[1],candidates=2"], "metrics": ["weighted", "mine"]}
    seen = [untimed(daemon_eval.run(**quick, out="out"))]
    for name, value in [
        ("data", "\n".join(tiny.documents(30, 12, seed=1))),
        ("weight", "2"),
        ("quotation", " the"),
        ("plugin.py", PLUGIN.replace("continuation: 1", "continuation: 2")),
        ("seeds", 2),
        ("eval_size", 9),
        ("prompt_tokens", 5),
        ("constraints", ["mine"]),
        ("metrics", ["mine", "weighted"]),
        ("decoders", ["sample:temperature=[1,2]"]),
        ("tune", "a"),
    ]:
        if Path(name).is_file():
            Path(name).write_text(value)
        else:
            quick[name] = value
        seen.append(untimed(daemon_eval.run(**quick, out="out")))
        assert seen[-1] == untimed(daemon_eval.run(**quick)) != seen[-2], name
    kept = [untimed(Results.load(folder)) for folder in Path("out/runs").iterdir()]
    assert all(each in kept for each in seen)


def rerun_with(quick, module, imports):
    """Return a function that writes a value into `module`'s metric, and gives a run's figure."""
    Path("uses.py").write_text(
        f"from daemon_eval import hookimpl\n{imports}\n"
        "@hookimpl\ndef register_metrics(register): register('used', used)"
    )
    quick |= {"plugins": ["plugin.py", "uses.py"], "metrics": ["used"], "decoders": []}

    def run(value):
        Path(module).write_text(f"def used(prompt, continuation): return {value}")
        return daemon_eval.run(**quick, out="out")["reference"].metrics["used"].value

    return run


def in_a_new_process(run, *values):
    child = start(lambda: Path("found").write_text(json.dumps(list(map(run, values)))))
    assert ended(child) == 0
    return json.loads(Path("found").read_text())


def test_an_edit_to_a_package_beside_a_plugin_is_not_served_old_results(quick):
    Path("helpers").mkdir()
    run = rerun_with(quick, "helpers/text.py", "from helpers.text import used")
    assert in_a_new_process(run, 1) + in_a_new_process(run, 22) == [1, 22]


def test_what_a_module_gave_before_it_was_imported_again_does_not_pass_for_its_edit(quick):
    run = rerun_with(quick, "helper.py", "from helper import used")
    assert in_a_new_process(run, 1, 22) + in_a_new_process(run, 22) == [1, 1, 22]


def test_an_edit_to_a_partials_function_is_not_served_old_results(quick):
    import_module("datasets.fingerprint")  # This is too slow to import in each process.

    def run(value):
        Path("helper.py").write_text(f"def used(prompt, continuation, n): return {value}")
        sys.path.append(str(Path.cwd()))
        quick.update(metrics=[partial(import_module("helper").used, n=1)], decoders=[])
        return daemon_eval.run(**quick, out="out")["reference"].metrics["partial"].value

    assert in_a_new_process(run, 1) + in_a_new_process(run, 22) == [1, 22]


def fit(quick, **change):
    settings = {name: quick[name] for name in quick.keys() - {"decoders", "metrics"}}
    return replace(daemon_eval.fit(quick["decoders"][1], **settings | change), seconds=0)


def test_a_stopped_fit_goes_on_and_then_clears_its_work(quick, monkeypatch):
    calls, sample, stop_at = [], Batched.sample, None

    def counted(*arguments):
        if len(calls) == stop_at:
            raise KeyboardInterrupt
        calls.append(None)
        return sample(*arguments)

    monkeypatch.setattr(Batched, "sample", counted)
    unbroken, total = fit(quick), len(calls)
    stop_at = 2 * total - 1
    with pytest.raises(KeyboardInterrupt):
        fit(quick, out="fits/mu.json")
    stop_at = None
    assert fit(quick, out="fits/mu.json") == unbroken and len(calls) == 2 * total > 2
    assert list(Path("fits").iterdir()) == [Path("fits/mu.json")]


def test_another_fit_keeps_the_earlier_one_and_the_same_fit_does_not(quick):
    fit(quick, out="mu.json")
    fit(quick, out="mu.json")
    earlier = Path("mu.json").read_text()
    with pytest.warns(UserWarning, match="The earlier mu.json is kept as mu"):
        new = fit(quick, seed=1, out="mu.json")
    assert replace(daemon_eval.SavedFit.load("mu.json"), seconds=0) == new
    assert [path.read_text() for path in Path().glob("mu.*.json")] == [earlier]


def test_a_fit_counts_the_prompts_that_it_skips(quick):
    Path("prompts.txt").write_text("caf\u00e9\n\ncafe\u0301\nthe\u2028ship\n", "utf-8")
    del quick["data"], quick["eval_size"], quick["prompt_tokens"]
    saved = fit(quick, prompts="prompts.txt", constraints=["a:target=0.3"])
    assert len(saved.documents) == 2
    assert saved.fit.notes[-1] == "Skipped in the data: 1 empty, 1 duplicate."


def test_a_new_decoder_or_metric_computes_only_what_is_new(quick):
    def new_units(**change):
        before = set(Path("out").glob("units/*/*"))
        daemon_eval.run(**quick | change, out="out")
        stages = [path.parent.name for path in set(Path("out").glob("units/*/*")) - before]
        return [stages.count(stage) for stage in ("fit", "generations", "scores")]

    assert new_units()[0] == 1
    assert new_units(metrics=["a", "weighted"]) == [0, 0, 3]  # Each row is scored.
    assert new_units(decoders=["sample:temperature=2", *quick["decoders"]]) == [0, 2, 1]


@pytest.mark.parametrize("stage", ["fit", "generation", "scoring"])
def test_a_failing_decoder_costs_the_others_nothing(quick, stage):
    first, last, failing = *quick["decoders"], f"fails:stage={stage}"
    with pytest.raises(
        DecodersFailed, match=f"No row for {failing}: .*ZeroDivisionError"
    ) as caught:
        daemon_eval.run(**quick | {"decoders": [first, failing, last]}, out="out")
    for results in (caught.value.results, Results.load("out")):
        assert list(results.failures) == [failing] and f"No row for {failing}" in repr(results)
        assert untimed(replace(results, failures={}, notes=results.notes[:-1])) == untimed(
            daemon_eval.run(**quick)
        )


def test_a_failed_decoder_is_tried_again(quick, monkeypatch):
    quick |= {"decoders": ["fails"], "out": "out"}
    with monkeypatch.context() as patch, pytest.raises(DecodersFailed):
        patch.setattr(Fails, "generate", lambda *_: 1 / 0)
        daemon_eval.run(**quick)
    assert daemon_eval.run(**quick)["fails"].texts == 10


def test_a_study_prints_and_saves_every_run_despite_a_failure(quick, capsys):
    Path("other").write_text("\n".join(tiny.documents(30, 12, seed=1)))
    quick |= {"corpora": [quick.pop("data"), "lines:path=other"], "out": "out"}
    quick["decoders"] = ["fails:stage=[fit,never]", "daemon:proposal=[sample,(nucleus:p=0.9)]"]
    Path("study.toml").write_text("\n".join(f"{k} = {json.dumps(v)}" for k, v in quick.items()))
    assert main(["run", "study.toml", "--json"]) == 2
    printed = capsys.readouterr()
    assert [len(run["rows"]) for run in json.loads(printed.out)] == [4, 4]
    assert "error: No row for fails:stage=fit" in printed.err
    assert daemon_eval.report("out", "csv").count("fails:stage=never") == 2


def test_a_study_names_each_failure_once(quick, monkeypatch):
    def generate(self, prompts, context):
        raise UserError(f"It broke in {context.folder.name if self.stage == 'varies' else 'all'}.")

    monkeypatch.setattr(Fails, "generate", generate)
    Path("other").write_text("\n".join(tiny.documents(30, 12, seed=1)))
    Path("study.toml").write_text(f"corpora = {[quick.pop('data'), 'lines:path=other']}")
    with pytest.raises(DecodersFailed) as caught:
        daemon_eval.study("study.toml", **quick | {"decoders": ["fails:stage=[x,varies]"]}, out="o")
    assert [str(caught.value).count(f"No row for fails:stage={s}") for s in ("x", "varies")] == [
        1,
        2,
    ]


def test_tuning_for_mauve_on_too_few_prompts_is_refused_before_generating(quick, monkeypatch):
    monkeypatch.setattr(Batched, "sample", lambda *_: pytest.fail("generated"))
    quick["decoders"].append(f"sample:temperature=[1,2],tune=(mauve:model={quick['model']})")
    with pytest.raises(UserError, match=r"Cannot tune for mauve.*needs 100 texts"):
        daemon_eval.run(**quick)
