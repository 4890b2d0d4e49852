"""Real Ray workers. Their backend is mostly a toy, so that few spend time importing torch."""

import ipaddress
import os
import socket
import sys
import threading
import warnings

import psutil
import pytest

import daemon_eval
import tiny
from daemon_eval import Prompt, Text, UserError
from daemon_eval.harness.loading import open_context
from daemon_eval.harness.settings import complete
from daemon_eval.runtime.workers import cluster, pickled_job
from daemon_eval_plugins.decoders.daemon import topic

PLUGIN = """
import os, signal
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import toy
from daemon_eval import hookimpl

HERE = Path(__file__).parent

def note(event):
    with (HERE / "events").open("a") as file:
        file.write(f"{event} {os.getpid()}\\n")

@dataclass
class Logged(toy.Toy):
    anywhere: bool = True
    abilities = {"sample"}

    @cached_property
    def weights(self):
        note("load")

    def depends_on(self, context):
        return {"device": self.anywhere or os.getpid()}

    def batch_rows(self, prompts, request):
        self.weights
        return 8

    def sample(self, prompts, request):
        self.weights
        note("sample")
        if (HERE / "events").read_text().count("sample") >= 3:
            try:
                (HERE / "kill").unlink()
            except FileNotFoundError:
                pass
            else:
                note("killed")
                os.kill(os.getpid(), signal.SIGKILL)
        return super().sample(prompts, request)

def size(prompt, continuation):
    from beside_the_plugin import weigh
    return weigh(continuation)

@hookimpl
def register_backends(register):
    register("logged", Logged)

@hookimpl
def register_metrics(register):
    register("size", size)
"""


@pytest.fixture(scope="module")
def assets(tmp_path_factory):
    """Replace the user's cache with a temporary folder, here and in the workers."""
    folder = tmp_path_factory.mktemp("assets")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_ASSETS_CACHE", str(folder))
        patch.setattr(topic, "_folder", lambda: folder)
        yield folder


EARLIER_SOCKETS = []  # Other tests may have left a connection to the hub open.


@pytest.fixture(scope="module")
def instance(assets):
    """Start one Ray for all the tests, which then use it as they would a caller's own."""
    others = set(psutil.Process().children(recursive=True))
    EARLIER_SOCKETS.extend(each.laddr for each in psutil.Process().net_connections("inet"))
    with cluster.connected(None):
        yield lambda: {psutil.Process(), *psutil.Process().children(recursive=True)} - others


@pytest.fixture
def logged(tmp_path, tiny_folder):
    (tmp_path / "mine.py").write_text(PLUGIN)
    (tmp_path / "beside_the_plugin.py").write_text("def weigh(text): return text.count('a')")
    plugins = [tmp_path / "mine.py"]
    return {"model": tiny_folder, "backend": "logged", "plugins": plugins, "progress": False}


def events(folder):
    lines = [line.split() for line in (folder / "events").read_text().splitlines()]
    (folder / "events").unlink()
    return lambda wanted: [int(pid) for event, pid in lines if event == wanted]


def figures(results):
    rows = [(row.metrics, row.generated_tokens, row.fit and row.fit.fit) for row in results.rows]
    return rows, results.texts, results.signature, results.comparisons


def test_two_workers_give_one_processs_results_though_one_is_killed(
    instance, logged, tmp_path, capsys
):
    letter = "c"
    settings = logged | {
        "data": tiny.documents(40),
        "decoders": ["sample", "daemon:candidates=4,temperature=1"],
        "metrics": ["size", lambda prompt, continuation: continuation.count(letter)],
        "constraints": ["size"],
        "prompt_tokens": 4,
        "max_new_tokens": 8,
        "fit_size": 12,
        "eval_size": 12,
    }
    alone, calls = daemon_eval.run(**settings), len(events(tmp_path)("sample"))

    (tmp_path / "kill").touch()
    on_workers = daemon_eval.run(**settings, workers=2, out=tmp_path / "out")
    assert figures(on_workers) == figures(alone)
    assert capsys.readouterr().out == ""
    by = events(tmp_path)
    assert len(by("killed")) == 1 and len(by("sample")) == calls + 1
    # Both workers and the killed one's successor load once each, and this process never does.
    assert len(by("load")) == len(set(by("load"))) == 3 and os.getpid() not in by("load")
    assert len(set(by("sample"))) == 3
    assert not psutil.wait_procs([p for p in instance() if p.pid in by("load")], timeout=30)[1]

    assert figures(daemon_eval.run(**settings, out=tmp_path / "out")) == figures(alone)
    assert not (tmp_path / "events").exists()


def test_faults_arrive_as_they_would_in_one_process(instance, logged, tmp_path):
    def broken(prompt, continuation):
        if continuation == "warn":
            warnings.warn("mind this", stacklevel=1)
        return 1 / len(continuation)

    settings = complete(logged | {"constraints": [broken], "backend": "logged:anywhere=false"})
    here, there = open_context(settings), open_context(settings | {"workers": 1})

    def scores(context, text):
        return context.stored_scores("", [Text("p", text)], context.metric("broken"))

    messages = []
    for context in (here, there):
        with pytest.raises(UserError, match="ZeroDivisionError") as raised:
            scores(context, "")
        messages.append(str(raised.value))
        with pytest.warns(UserWarning, match="mind this"):
            assert scores(context, "warn") == [0.25]
    assert messages[0] == messages[1]

    lock = threading.Lock()
    with pytest.raises(UserError, match=r"cannot be sent to the workers.*lock"):
        there.cache.map("s", "", "", [1], lambda: 1, lambda _: [lock.locked()])
    for _ in range(2):
        with pytest.raises(UserError, match=r"A worker has \{'device'"):
            there.stored_samples("", [Prompt("p", "p")], there.decoder("sample"), 1)

    # All of Ray is running now, a worker included.
    sockets = [each for process in instance() for each in process.net_connections("inet")]
    sockets = [each for each in sockets if each.laddr not in EARLIER_SOCKETS]
    assert any(each.status == "LISTEN" for each in sockets)
    for address in (end.ip for each in sockets for end in (each.laddr, each.raddr) if end):
        assert ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback
    assert not [p for p in instance() if any(x.endswith("dashboard.py") for x in p.cmdline())]


def test_workers_stop_though_the_error_is_kept(instance, logged, tmp_path):
    def broken(prompt, continuation):
        raise UserError(str(os.getpid()))

    with pytest.raises(UserError) as kept:
        daemon_eval.run(
            **logged,
            data=tiny.documents(40),
            decoders=["sample"],
            metrics=[broken],
            prompt_tokens=4,
            max_new_tokens=8,
            workers=1,
        )
    left = [each for each in instance() if each.pid == int(str(kept.value))]
    assert not psutil.wait_procs(left, timeout=30)[1]


def test_a_tilted_and_biased_proposal_is_fitted_and_run_on_a_worker(
    instance, small, encoder_folder, assets
):
    small |= {
        "data": [(text, " the old ship") for text in tiny.documents(40, 4)],
        "decoders": [
            "daemon:candidates=2,temperature=1,repetition=0,topic=1,end=2,sentence-end=0,"
            "proposal=(biased:topic=4)"
        ],
        "metrics": ["coherence"],
        "constraints": ["coherence"],
        "encoder": encoder_folder,
    }
    on_workers = daemon_eval.run(**small, workers=1)
    assert on_workers.rows[1].fit.fit.parameters["settings"] == {"topic": 1, "end": 2}
    assert list(assets.rglob("*.npy"))  # The worker embedded the vocabulary.
    ours, theirs = (
        [x["text"] for x in each.texts] for each in (daemon_eval.run(**small), on_workers)
    )
    assert ours == theirs


def test_a_plugin_and_its_neighbour_travel_with_the_work(logged, tmp_path, monkeypatch):
    metric = open_context(complete(logged)).registry.find("metric", "size").target
    sent = pickled_job.PickledJob.of(metric, {})
    for name in sent.paths:
        monkeypatch.delitem(sys.modules, name, raising=False)
    for file in tmp_path.glob("*.py"):
        file.unlink()
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    arrived = sent.open(pytest.fail)
    assert arrived is not metric and arrived("", "a banana") == 4


def test_without_ray_the_error_says_how_to_get_it(small, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(UserError, match=r"in a clone, run: pip install '\.\[ray\]'"):
        daemon_eval.run(**small, workers=2)


def test_an_address_with_no_cluster_is_refused_at_once():
    with socket.socket() as deaf:  # It is bound, but does not listen.
        deaf.bind(("127.0.0.1", 0))
        for address in (f"127.0.0.1:{deaf.getsockname()[1]}", "127.0.0.1"):
            with pytest.raises(UserError, match=f"Cannot join the Ray cluster at {address}"):
                cluster._join(address)


@pytest.mark.parametrize(
    "nodes, asked, count, cpus, gpus",
    [
        ([{"CPU": 8}], 3, 3, 2, 0),
        ([{"CPU": 2}], 3, 3, 0.666, 0),
        ([{"CPU": 16, "GPU": 4}], 2, 2, 4, 1),
        ([{"CPU": 16, "GPU": 2}], 3, 3, 4, 0.5),
        ([{}, {"CPU": 4}, {"CPU": 8}], None, 2, 4, 0),
        ([{"CPU": 2}, {"CPU": 64, "GPU": 8}, {"CPU": 4, "GPU": 1}], None, 9, 4, 1),
    ],
)
def test_the_hardware_is_shared_out(nodes, asked, count, cpus, gpus):
    assert cluster.worker_resources(nodes, asked) == [{"num_cpus": cpus, "num_gpus": gpus}] * count
