"""Importing a plugin's file, and hashing code so that an edit invalidates stored work."""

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
_first_seen: dict[Path, str] = {}  # This holds each file's hash when this process first read it.


def import_file(path: Path) -> ModuleType:
    """Run a Python file as a new module. Like a script, it may import the files beside it."""
    name, folder = f"daemon_eval_plugin_{digest(str(path.resolve()))}", str(path.resolve().parent)
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path.resolve())
    if folder not in sys.path:
        sys.path.append(folder)
    _first_seen.pop(path.resolve(), None)
    # Cached bytecode is not used, since it misses an edit made within the same second.
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module


def hash_code(plugin: object) -> str:
    """Hash the package that defines an object, or else its file and the neighbours it imports.

    Any part of the hash after a `+` keeps stored work apart, but is not recorded in a fit.
    """
    module = inspect.getmodule(plugin)
    top = sys.modules.get(module.__name__.partition(".")[0]) if module else None
    files, packaged = _files_in(getattr(top, "__path__", [])), list[Path]()
    if not files and (file := str(getattr(top, "__file__", ""))).endswith(".py"):
        files = with_neighbours(Path(file))
        packaged = _files_in({path.with_name(name) for path in files for name in _imports(path)})
    now = {path: hashlib.sha256(path.read_bytes()).hexdigest() for path in files + packaged}
    # Python runs a module as it was imported, so the hash of one edited since covers both versions.
    earlier = {_first_seen.setdefault(path, now[path]) for path in now} - set(now.values())
    rest = sorted([*earlier, *(now[path] for path in packaged)])
    return digest(sorted(now[path] for path in files)) + (f"+{digest(rest)}" if rest else "")


def hash_object(thing: object) -> str:
    """Hash a function or instance with its globals, its closure and the module that defines it."""
    from datasets.fingerprint import Hasher

    # What a script or notebook defines is hashed by value, and what is imported by name only.
    is_imported = getattr(thing, "__module__", "__main__") != "__main__"
    code, *rest = hash_code(thing).split("+") if is_imported else [""]
    if isinstance(thing, partial):
        rest.append(hash_object(thing.func))
    return "+".join([digest(Hasher.hash(thing), is_imported and code), *rest])


def hash_file(path: Path) -> str:
    """Return a hash of a file's contents, for use in `Component.depends_on`.

    Args:
        path: The file to read.
    """
    import xxhash

    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_64).hexdigest()


def versions(*others: str) -> dict[str, str]:
    """Return the installed versions of the libraries that decide results, and of `others`."""
    from importlib.metadata import version

    return {package: version(package) for package in (*_PACKAGES, *others)}


@cache
def hash_harness() -> str:
    """Hash this package's code, with the versions of the libraries that it computes with."""
    return digest(hash_code(hash_harness), versions("tokenizers", "scipy"))


def _files_in(packages: Iterable[str | Path]) -> list[Path]:
    return [file for folder in packages for file in Path(folder).rglob("*.py")]


def with_neighbours(first: Path) -> list[Path]:
    """Return a file and those in its folder that it imports, directly or through each other."""
    files = [first]
    for file in files:
        for name in _imports(file):
            neighbour = first.with_name(f"{name}.py")
            if neighbour.is_file() and neighbour not in files:
                files.append(neighbour)
    return files


def _imports(file: Path) -> Iterator[str]:
    """Yield the first part of each dotted name in a file's import statements."""
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for name in [getattr(node, "module", None), *(each.name for each in node.names)]:
                if name:
                    yield name.partition(".")[0]
