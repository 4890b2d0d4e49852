"""The Hugging Face hub: whether it can be reached, and fetching a model from it."""

from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path

_SECONDS_TO_CONNECT = 3
_SMALL_FILES = ("*.json", "*.txt", "*.model", "*.tiktoken", "*.jinja")
WHOLE_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")
# Only the first of these kinds that a folder has is downloaded.
_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin", *WHOLE_WEIGHTS)
ADAPTER_CONFIG = "adapter_config.json"


def is_reachable(name: str) -> bool:
    """Tell whether the hub answers a request for this model. A refusal counts as an answer."""
    from huggingface_hub import constants, get_session

    url = f"{constants.ENDPOINT}/{name}/resolve/main/config.json"
    client, connect_and_read = get_session(), (_SECONDS_TO_CONNECT, constants.HF_HUB_ETAG_TIMEOUT)
    try:
        client.head(url, timeout=connect_and_read)  # type: ignore[arg-type]
    except Exception:  # The HTTP client, and so its errors, differ between the hub's releases.
        return False
    return True


@contextmanager
def offline() -> Iterator[None]:
    """Act as if HF_HUB_OFFLINE=1 were set, so that the libraries do not retry each file."""
    from unittest.mock import patch

    with patch("huggingface_hub.constants.HF_HUB_OFFLINE", True):
        yield


def latest_commit(name: str) -> str:
    """Return the hash of the model's latest commit, or offline that of its cached copy."""
    from huggingface_hub import hf_hub_download

    # An adapter has no configuration of a model, and a tokenizer may come with no model.
    found = find(name, "config.json") or find(name, ADAPTER_CONFIG)
    return (found or Path(hf_hub_download(name, "tokenizer_config.json"))).parent.name


def find(name: str, file: str) -> Path | None:
    """Fetch one file of a model into the cache. Return its path, or None if there is none."""
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(name, file))
    except errors.EntryNotFoundError:
        return None


def download(name: str, commit: str) -> None:
    """Download the files that loading a model reads, and none of the copies in other formats."""
    from huggingface_hub import list_repo_files, snapshot_download

    files = [Path(file) for file in list_repo_files(name, revision=commit)]
    wanted = []
    for folder in {file.parent for file in files}:
        if folder == Path() or fnmatch(folder.name, "[0-9]_*"):  # An encoder has such modules.
            own = [file for file in files if file.parent == folder]
            weights = ([file for file in own if file.match(kind)] for kind in _WEIGHTS)
            wanted += next(filter(None, weights), [])
            wanted += [file for file in own if any(map(file.match, _SMALL_FILES))]
    snapshot_download(name, revision=commit, allow_patterns=[file.as_posix() for file in wanted])
