"""Code and files: importing a plugin's, and hashing them so that a change is noticed."""

import ast
import hashlib
import inspect
import sys
from collections.abc import Iterable, Iterator
from functools import cache, partial
from pathlib import Path
from types import ModuleType

from daemon_eval.util.digest import digest

_PACKAGES = ("daemon-eval", "torch", "transformers", "sentence-transformers", "mauve-text", "numpy")
_first_seen: dict[Path, str] = {}  # each source file's hash, in this process


def import_file(path: Path) -> ModuleType:
    """Like a script, it may import the files beside it."""
    name, folder = f"daemon_eval_plugin_{digest(str(path.resolve()))}", str(path.resolve().parent)
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path.resolve())
    if folder not in sys.path:
        sys.path.append(folder)
    _first_seen.pop(path.resolve(), None)
    # Compiled afresh: cached bytecode misses an edit made within the same second.
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module


def hash_code(plugin: object) -> str:
    """Of the whole package that it is in, or of its file and the neighbours that it imports.

    What follows a `+` keeps stored work apart, and is not recorded in a fit.
    """
    module = inspect.getmodule(plugin)
    top = sys.modules.get(module.__name__.partition(".")[0]) if module else None
    files, packaged = _files_in(getattr(top, "__path__", [])), list[Path]()
    if not files and (file := str(getattr(top, "__file__", ""))).endswith(".py"):
        files = with_neighbours(Path(file))
        packaged = _files_in({path.with_name(name) for path in files for name in _imports(path)})
    now = {path: hashlib.sha256(path.read_bytes()).hexdigest() for path in files + packaged}
    # Python goes on running a module as it was imported, so that must not pass for the edit.
    earlier = {_first_seen.setdefault(path, now[path]) for path in now} - set(now.values())
    rest = sorted([*earlier, *(now[path] for path in packaged)])
    return digest(sorted(now[path] for path in files)) + (f"+{digest(rest)}" if rest else "")


def hash_object(thing: object) -> str:
    """Of a function or instance, with its globals and closure, and any module that defines it."""
    from datasets.fingerprint import Hasher

    # What a script or notebook defines is hashed by value, and what is imported by name only.
    is_imported = getattr(thing, "__module__", "__main__") != "__main__"
    code, *rest = hash_code(thing).split("+") if is_imported else [""]
    if isinstance(thing, partial):
        rest.append(hash_object(thing.func))
    return "+".join([digest(Hasher.hash(thing), is_imported and code), *rest])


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


def _files_in(packages: Iterable[str | Path]) -> list[Path]:
    return [file for folder in packages for file in Path(folder).rglob("*.py")]


def with_neighbours(first: Path) -> list[Path]:
    files = [first]
    for file in files:
        for name in _imports(file):
            neighbour = first.with_name(f"{name}.py")
            if neighbour.is_file() and neighbour not in files:
                files.append(neighbour)
    return files


def _imports(file: Path) -> Iterator[str]:
    """The first part of each name that it imports, or imports from."""
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for name in [getattr(node, "module", None), *(each.name for each in node.names)]:
                if name:
                    yield name.partition(".")[0]
