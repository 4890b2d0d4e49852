"""Plugins' code: importing it from a file, and hashing it so that a change is noticed."""

import hashlib
import inspect
import sys
from pathlib import Path
from types import ModuleType

from daemon_eval.digest import digest


def import_file(path: Path) -> ModuleType:
    name = f"daemon_eval_plugin_{digest(str(path.resolve()))}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path.resolve())
    # Compiled afresh: cached bytecode misses an edit made within the same second.
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module


def hash_code(plugin: ModuleType) -> str:
    """Of the plugin's file, or of the whole package that it is in."""
    top = sys.modules[(inspect.getmodule(plugin) or plugin).__name__.partition(".")[0]]
    folders = map(Path, getattr(top, "__path__", []))
    files = sorted(file for folder in folders for file in folder.rglob("*.py"))
    files = files or [Path(str(top.__file__))]
    return digest([hashlib.sha256(file.read_bytes()).hexdigest() for file in files])


def hash_object(thing: object) -> str:
    """Of a function or instance, with the globals and closure that it uses."""
    from datasets.fingerprint import Hasher

    return str(Hasher.hash(thing))
