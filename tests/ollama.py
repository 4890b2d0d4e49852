"""Tests run a real Ollama on loopback, with models that are made from local GGUF files."""

import json
import shutil
import socket
import subprocess
import tempfile
import time
import urllib.request
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

PROGRAM = shutil.which("ollama")
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass
class Server:
    root: str
    home: Path
    environment: dict

    @property
    def url(self):
        return f"{self.root}/v1"

    def create(self, name, file, lines=""):
        """Make a model from a GGUF file and the lines of a Modelfile that follow its FROM."""
        # Ollama would take a path that is not there for a model to download.
        source = Path(file).resolve(strict=True)
        modelfile = self.home / "Modelfile"
        # One thread is the quickest for a tiny model, and the more so on a busy machine.
        modelfile.write_text(f"FROM {source}\nPARAMETER num_thread 1\n{lines}\n")
        command = [PROGRAM, "create", name, "--file", modelfile]
        done = subprocess.run(command, env=self.environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return name

    def post(self, path, body):
        """Send JSON to a route such as /api/generate, and return the whole reply."""
        data = json.dumps({"stream": False} | body).encode()
        with _DIRECT.open(self.root + path, data, timeout=120) as reply:
            return json.load(reply)


@contextmanager
def serving(**variables):
    """Run a server with no models for as long as the block lasts, and yield it."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        host = f"127.0.0.1:{free.getsockname()[1]}"
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        environment = {
            "HOME": folder,
            "OLLAMA_MODELS": str(home / "models"),
            "OLLAMA_HOST": host,
            # Without this, it asks its maker's site for lists of models as it starts.
            "OLLAMA_NO_CLOUD": "1",
            **variables,
        }
        with (
            (home / "log").open("w") as log,
            subprocess.Popen([PROGRAM, "serve"], env=environment, stdout=log, stderr=log) as server,
        ):
            try:
                while not _is_up(f"http://{host}"):
                    assert server.poll() is None, (home / "log").read_text()
                    time.sleep(0.05)
                yield Server(f"http://{host}", home, environment)
            finally:
                _kill_with_runners(server.pid)


def _kill_with_runners(pid):
    """Each loaded model has a process of its own, which would outlive the server."""
    with suppress(psutil.NoSuchProcess):
        server = psutil.Process(pid)
        for process in [server, *server.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def _is_up(root):
    with suppress(OSError), _DIRECT.open(f"{root}/api/version", timeout=5):
        return True
    return False
