import os
from pathlib import Path

import pytest

import tiny
from browsers import browser, page, size  # noqa: F401
from daemon_eval import Model
from daemon_eval_plugins.backends.transformers import Transformers


@pytest.fixture(autouse=True)
def unwrapped_notes(request, monkeypatch):
    """Keep notes on one line, since where they break depends on the temporary folder's path."""
    if request.path.parent.name != "reporting":
        monkeypatch.setattr("daemon_eval.reporting.terminal._WIDTH", 400)


@pytest.fixture(scope="session")
def test_data():
    if "DAEMON_EVAL_TEST_DATA" not in os.environ:
        pytest.skip("DAEMON_EVAL_TEST_DATA is not set")
    return Path(os.environ["DAEMON_EVAL_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory):
    return tiny.save(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="session")
def encoder_folder(tmp_path_factory):
    return tiny.save_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="session")
def gpt2():
    return Transformers(Model("gpt2"), dtype="float32")


@pytest.fixture
def small(tiny_folder):
    """Return settings for a whole run that takes a moment."""
    return {
        "model": tiny_folder,
        "backend": "transformers:dtype=float32",
        "data": tiny.documents(40),
        "decoders": ["nucleus", "daemon:candidates=4"],
        "metrics": ["tok-rep-8", "exp-entropy", "delta-ref:metrics=[tok-rep-8,exp-entropy]"],
        "constraints": ["tok-rep-8", "exp-entropy"],
        "prompt_tokens": 4,
        "max_new_tokens": 8,
        "fit_size": 12,
        "eval_size": 12,
        "progress": False,
    }


@pytest.fixture
def fitting(small):
    """Return the settings of `small` that `fit` takes."""
    return {name: value for name, value in small.items() if name not in ("decoders", "metrics")}
