"""Pickling an object for a worker, with the user's own Python files that it needs."""

import inspect
import io
import pickle
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_loader
from pathlib import Path
from typing import Any

from ray.cloudpickle.cloudpickle import Pickler

from daemon_eval.util.code_hash import with_neighbours
from daemon_eval.util.errors import UserError


@dataclass
class PickledJob(MetaPathFinder, SourceLoader):  # type: ignore[misc]
    """A pickled object. It is also the importer of its files, which a worker's machine may lack.

    Attributes:
        pickled: The object's bytes.
        paths: The path of each of the user's modules, by its name.
        sources: The content of each of those files, by its path.
    """

    pickled: bytes
    paths: dict[str, str]
    sources: dict[str, bytes]

    @classmethod
    def of(cls, thing: object, persistent_ids: Mapping[int, object]) -> PickledJob:
        """Pickle an object. A part whose `id` is in `persistent_ids` is sent as that value."""
        modules: set[str] = set()

        class JobPickler(Pickler):
            def persistent_id(self, part: object) -> object:
                if inspect.ismodule(part):
                    modules.add(part.__name__)
                elif inspect.isfunction(part) or inspect.isclass(part):
                    modules.add(part.__module__)
                return persistent_ids.get(id(part))

        pickled = io.BytesIO()
        try:
            JobPickler(pickled).dump(thing)  # type: ignore[no-untyped-call]
        except (pickle.PicklingError, TypeError, RuntimeError) as error:
            raise UserError(
                f"A function or object of yours cannot be sent to the workers: {error}. Make that "
                "part on first use, move the code to a --plugin file, or leave out --workers."
            ) from error
        paths = {name: path for module in modules for name, path in _own_files(module).items()}
        sources = {path: Path(path).read_bytes() for path in paths.values()}
        return cls(pickled.getvalue(), paths, sources)

    def open(self, find: Callable[[Any], object]) -> Any:
        """Unpickle the object. `find` returns the worker's own object for a persistent id."""

        class JobUnpickler(pickle.Unpickler):
            def persistent_load(self, persistent_id: object) -> object:
                return find(persistent_id)

        if self.paths.keys() - sys.modules.keys():
            sys.meta_path.insert(0, self)  # It stays there, for imports inside functions.
        try:
            return JobUnpickler(io.BytesIO(self.pickled)).load()
        except ImportError as error:
            raise UserError(
                f"A worker cannot import {error.name}. Install the same packages on every node."
            ) from error

    def find_spec(self, fullname: str, *_: object) -> ModuleSpec | None:
        return spec_from_loader(fullname, self) if fullname in self.paths else None

    def get_filename(self, fullname: str) -> str:
        return self.paths[fullname]

    def get_data(self, path: str) -> bytes:
        return self.sources[path]


def _own_files(name: str) -> dict[str, str]:
    """Return the paths of a module and its neighbours, unless it is a script or is installed."""
    module = sys.modules.get(name)
    file = Path(getattr(module, "__file__", None) or "")
    is_library = name in sys.stdlib_module_names or file.parent.name.endswith("-packages")
    is_packaged = hasattr(module, "__path__") or "." in name
    if name == "__main__" or is_library or is_packaged or file.suffix != ".py":
        return {}
    return {**{each.stem: str(each) for each in with_neighbours(file)[1:]}, name: str(file)}
