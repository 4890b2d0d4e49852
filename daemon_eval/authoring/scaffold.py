"""Writing a new plugin package."""

import re
import shlex
from pathlib import Path
from string import Template

from daemon_eval.runtime.presets import PLAIN_SAMPLER
from daemon_eval.runtime.registry import Registry
from daemon_eval.util.errors import UserError
from daemon_eval.util.storage import write_atomically

_TEMPLATES = Path(__file__).with_name("templates")
_USAGE = {
    "metric": "run --metric {}",
    "decoder": "run --decoder {}",
    "backend": f"run --backend {{}} --decoder {PLAIN_SAMPLER} --evaluator gpt2",
    "reporter": "report RUN_FOLDER --format {}",
}


def new_plugin(folder: Path, kind: str) -> str:
    """Write the package, whose plugin takes the folder's name, and return the next steps."""
    name = folder.name
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*", name):
        raise UserError(
            f"{name!r} cannot name a plugin. Use letters, digits and -, as in my-{kind}."
        )
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} already exists. Choose another name, or move it away.")
    for entry in Registry().entries[kind].values():
        if entry.answers_to(name):
            raise UserError(f"{entry.origin} already has a {kind} {name!r}. Choose another name.")
    # The prefix keeps a plugin named `json` or `plugins` from hiding another module.
    module = f"daemon_eval_{name.lower().replace('-', '_')}_{kind}"
    values = {"name": name, "kind": kind, "module": module, "package": module.replace("_", "-")}
    files = {"pyproject.toml": "pyproject", f"{module}.py": kind, f"test_{module}.py": "test"}
    for file, template in files.items():
        text = (_TEMPLATES / f"{template}.txt").read_text(encoding="utf-8")
        write_atomically(folder / file, Template(text).substitute(values))
    place = shlex.quote(str(folder if folder.is_absolute() else f"./{folder}"))
    return (
        f"Wrote {folder / module}.py, with its test. Next:\n"
        f"  pip install -e {place}\n  pytest {place}\n  daemon-eval {_USAGE[kind].format(name)}"
    )
