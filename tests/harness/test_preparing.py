"""`run --prepare` is tested against a hub that exists only in this process."""

import hashlib
import shutil
from pathlib import Path

import httpx2
import pytest
from huggingface_hub import constants
from huggingface_hub.utils import _http

import daemon_eval
import tiny
from daemon_eval import UserError
from daemon_eval.cli import main
from daemon_eval.harness.preparing import prepare


class Hub:
    """Serves each folder under `root` as the repository `own/FOLDER`."""

    def __init__(self, root):
        self.root, self.is_reachable, self.attempts = root, True, 0

    def __call__(self, request):
        self.attempts += 1
        if not self.is_reachable:
            raise httpx2.ConnectError("no network")
        name, _, rest = request.url.path.partition("/own/")[2].partition("/")
        files = {path.name: path.read_bytes() for path in sorted((self.root / name).iterdir())}
        commit = hashlib.sha1(b"".join(files.values())).hexdigest()
        kind, _, file = rest.split("/", 2) if rest.count("/") > 1 else (rest[:4], "", "")
        tags = {path: hashlib.sha1(content).hexdigest() for path, content in files.items()}
        if kind == "tree" and not file:
            listed = [{"path": p, "size": len(files[p]), "oid": tags[p]} for p in files]
            return httpx2.Response(200, json=[{"type": "file", **each} for each in listed])
        if not file:
            siblings = [{"rfilename": path} for path in files]
            return httpx2.Response(200, json={"id": name, "sha": commit, "siblings": siblings})
        if file not in files:
            return httpx2.Response(404, headers={"X-Error-Code": "EntryNotFound"})
        headers = {"X-Repo-Commit": commit, "ETag": tags[file]}
        return httpx2.Response(200, headers=headers, content=files[file])


@pytest.fixture
def hub(tiny_folder, encoder_folder, tmp_path, monkeypatch):
    served = Hub(tmp_path / "hub")
    for name in ("model", "judge", "counter"):
        shutil.copytree(tiny_folder, served.root / name)
    shutil.copytree(encoder_folder, served.root / "encoder")
    (served.root / "model" / "pytorch_model.bin").write_text("the same weights again")
    client = httpx2.Client(
        transport=httpx2.MockTransport(served),
        event_hooks={"request": [_http.hf_request_event_hook]},
    )
    monkeypatch.setattr(_http, "_GLOBAL_CLIENT", client)
    monkeypatch.setattr(_http, "_GLOBAL_CLIENT_FACTORY", lambda: client)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.chdir(tmp_path)
    return served


def test_a_prepared_study_runs_with_no_network(hub, capsys):
    Path("data.jsonl").write_text("".join(f'{{"text": "{t}"}}\n' for t in tiny.documents(20)))
    Path("study.toml").write_text(
        'models = ["own/model"]\ncorpora = ["data.jsonl"]\ndecoders = ["greedy"]\n'
        'metrics = ["coherence", "exp-entropy"]\nevaluator = "own/judge"\n'
        'encoder = "own/encoder"\ntokenizer = "own/counter"\n'
        "prompt-tokens = 4\nmax-new-tokens = 4\neval-size = 8\nprogress = false\n"
    )
    assert main(["run", "study.toml", "--prepare"]) == 0
    assert "own/encoder" in capsys.readouterr().out
    cached = Path("cache").glob("*/snapshots/*/*")
    weights = [path.parts[1] for path in cached if path.suffix in (".safetensors", ".bin")]
    assert sorted(weights) == [f"models--own--{name}" for name in ("encoder", "judge", "model")]

    hub.is_reachable, hub.attempts = False, 0
    (results,) = daemon_eval.study("study.toml")
    assert all(figure.value for figure in results["greedy"].metrics.values())
    assert hub.attempts == 1 and not constants.HF_HUB_OFFLINE


def test_preparing_tries_a_strangers_metric(small):
    seen = []

    def downloads(prompt, continuation):
        seen.append(continuation)

    assert prepare(**small | {"metrics": [downloads]}) == [] and len(seen) == 1


def test_with_no_network_what_was_not_prepared_is_refused_at_once(hub, small):
    hub.is_reachable = False
    with pytest.raises(UserError, match=r"own/model.*run --prepare"):
        daemon_eval.run(**small | {"model": "own/model"})
    assert hub.attempts == 1


def test_a_new_commit_on_the_hub_is_not_served_old_results(hub, small, monkeypatch):
    monkeypatch.setattr("daemon_eval.reporting.page.render", lambda _: "")
    small |= {"model": "own/judge", "decoders": [], "metrics": ["exp-entropy"], "out": "out"}
    old = daemon_eval.run(**small)["reference"]
    tiny.save(hub.root / "judge", seed=1)
    assert daemon_eval.run(**small)["reference"].metrics != old.metrics
