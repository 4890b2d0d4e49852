"""Code and files: importing a plugin's, and hashing them so that a change is noticed."""

import ast
import hashlib
import inspect
import sys
from functools import cache
from pathlib import Path
from types import ModuleType

from daemon_eval.digest import digest

_PACKAGES = ("daemon-eval", "torch", "transformers", "sentence-transformers", "mauve-text", "numpy")


def import_file(path: Path) -> ModuleType:
    """Like a script, it may import the files beside it."""
    name, folder = f"daemon_eval_plugin_{digest(str(path.resolve()))}", str(path.resolve().parent)
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path.resolve())
    if folder not in sys.path:
        sys.path.append(folder)
    # Compiled afresh: cached bytecode misses an edit made within the same second.
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module


def hash_code(plugin: object) -> str:
    """Of the whole package that it is in, or of its file and the neighbours that it imports."""
    module = inspect.getmodule(plugin)
    top = sys.modules.get(module.__name__.partition(".")[0]) if module else None
    files = [file for folder in getattr(top, "__path__", []) for file in Path(folder).rglob("*.py")]
    if not files and str(getattr(top, "__file__", "")).endswith(".py"):
        files = _with_neighbours(Path(str(getattr(top, "__file__", ""))))
    return digest(sorted(hashlib.sha256(file.read_bytes()).hexdigest() for file in files))


def hash_object(thing: object) -> str:
    """Of a function or instance, with its globals and closure, and any module that defines it."""
    from datasets.fingerprint import Hasher

    # What a script or notebook defines is hashed by value, and what is imported by name only.
    is_imported = getattr(thing, "__module__", "__main__") != "__main__"
    return digest(Hasher.hash(thing), is_imported and hash_code(thing))


def hash_file(path: Path) -> str:
    import xxhash

    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_64).hexdigest()


def versions(*others: str) -> dict[str, str]:
    from importlib.metadata import version

    return {package: version(package) for package in (*_PACKAGES, *others)}


@cache
def hash_harness() -> str:
    """Of this package's code, and of the libraries by which it cuts text and works out figures."""
    return digest(hash_code(hash_harness), versions("tokenizers", "scipy"))


def _with_neighbours(first: Path) -> list[Path]:
    files = [first]
    for file in files:
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                for name in [getattr(node, "module", None), *(each.name for each in node.names)]:
                    neighbour = first.with_name(f"{name}.py")
                    if neighbour.is_file() and neighbour not in files:
                        files.append(neighbour)
    return files
