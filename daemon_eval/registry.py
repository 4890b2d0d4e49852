"""Loading plugins, and turning a SPEC into a checked object."""

import hashlib
import importlib.util
import inspect
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

import pluggy

from daemon_eval import hookspecs
from daemon_eval.adapters import Maker, adapt
from daemon_eval.backend import Backend
from daemon_eval.component import Component, Identity
from daemon_eval.corpus.source import Corpus
from daemon_eval.decoder import Decoder
from daemon_eval.digest import digest
from daemon_eval.errors import UserError, unknown
from daemon_eval.metric import Metric
from daemon_eval.options import Option, check_options, options_of
from daemon_eval.spec import Spec

KINDS: Mapping[str, tuple[str, type[Component]]] = {
    "metric": ("register_metrics", Metric),
    "decoder": ("register_decoders", Decoder),
    "backend": ("register_backends", Backend),
    "corpus": ("register_corpora", Corpus),
}
_NAME = re.compile(r"[\w.-]+(\{\w+\})?")


@dataclass(frozen=True)
class Entry:
    """Something that a plugin offers. A name like `seq-rep-{n}` ends in the value of an option."""

    kind: str
    name: str
    target: Callable[..., Any]
    origin: str
    source: Callable[[], str]

    @cached_property
    def _recipe(self) -> tuple[Maker, list[Option]]:
        base, target = KINDS[self.kind][1], self.target
        if inspect.isclass(target) and issubclass(target, base):
            return target, options_of(target, skip=int(base is Backend))
        if callable(target) and (recipe := adapt(self.kind, target)):
            return recipe
        raise UserError(
            f"The {self.kind} {self.name!r} from {self.origin} is {target!r}. "
            f"Register a subclass of daemon_eval.{base.__name__}."
        )

    @property
    def options(self) -> list[Option]:
        return self._recipe[1]

    @property
    def has_fit(self) -> bool:
        return isinstance(self.target, type) and getattr(self.target, "has_fit", bool)()

    @property
    def summary(self) -> str:
        return (self.target.__doc__ or "").strip().partition("\n")[0]

    def options_in_name(self, name: str) -> dict[str, str] | None:
        """None unless `name` stands for this entry."""
        stem, _, option = self.name.rstrip("}").partition("{")
        if option and name.startswith(stem) and name[len(stem) :].isdigit():
            return {option: name[len(stem) :]}
        return {} if name == self.name else None

    def build(self, spec: Spec, label: str, *arguments: object) -> Any:
        given = {**spec.options, **(self.options_in_name(spec.name) or {})}
        values = check_options(spec.name, self.options, given)
        try:
            component = self._recipe[0](*arguments, **values)
        except UserError:
            raise
        except Exception as error:
            raise UserError(f"{label} (from {self.origin}) failed to start: {error!r}") from error
        spelled = {o.name: values.get(o.parameter, o.default) for o in self.options}
        full = Spec(spec.name, {k: value for k, value in spelled.items() if value is not None})
        # A frozen dataclass refuses plain assignment.
        object.__setattr__(
            component, "identity", Identity(label, str(full), self.origin, self.source)
        )
        return component


class Registry:
    def __init__(self, files: Iterable[str | Path] = ()) -> None:
        self.entries: dict[str, dict[str, Entry]] = {kind: {} for kind in KINDS}
        self.broken: list[str] = []
        for point in entry_points(group="daemon_eval"):
            origin = f"{point.dist.name} {point.dist.version}" if point.dist else point.value
            try:
                plugin = point.load()
            except Exception as error:
                self.broken.append(
                    f"The plugin {point.name!r} of {origin} failed to load: {error!r}"
                )
                warnings.warn(self.broken[-1], stacklevel=1)
            else:
                self._add_plugin(plugin, origin)
        for file in {Path(file).resolve(): file for file in files}.values():
            self._add_plugin(_import_file(Path(file)), str(file))

    def find(self, kind: str, name: str) -> Entry:
        entries = self.entries[kind]
        for entry in [entries[name]] if name in entries else entries.values():
            if entry.options_in_name(name) is not None:
                return entry
        raise unknown(kind, name, entries)

    def build(self, kind: str, wanted: Any, *arguments: object) -> Any:
        """From a SPEC, or from a function, class or instance that no plugin registers."""
        if isinstance(wanted, str | Spec):
            spec = Spec.parse(wanted) if isinstance(wanted, str) else wanted
            return self.find(kind, spec.name).build(spec, str(wanted), *arguments)
        name = self.adopt(kind, wanted)
        return self.build(kind, name, *arguments)

    def adopt(self, kind: str, thing: Any) -> str:
        """Register an object of the caller's, and return its name."""
        for entry in self.entries[kind].values():
            if entry.target is thing:
                return entry.name
        stem = re.sub(r"[<>]", "", getattr(thing, "__name__", type(thing).__name__))
        name, copies = stem, 1
        while name in self.entries[kind]:
            copies += 1
            name = f"{stem}-{copies}"
        entry = Entry(kind, name, thing, "the caller", partial(_hash_object, thing))
        if isinstance(thing, Component):
            vars(entry)["_recipe"] = (lambda *_: thing, [])
        self.entries[kind][name] = entry
        return name

    def _add_plugin(self, plugin: ModuleType, origin: str) -> None:
        manager = pluggy.PluginManager("daemon_eval")
        manager.add_hookspecs(hookspecs)
        try:
            manager.register(plugin, origin)
            manager.check_pending()
        except pluggy.PluginValidationError as error:
            hooks = ", ".join(f"{hook}(register)" for hook, _ in KINDS.values())
            reason = str(error).partition(" in plugin")[0]
            raise UserError(f"The plugin {origin}: {reason}. The hooks are {hooks}.") from error
        before = sum(map(len, self.entries.values()))
        for kind, (hook, _) in KINDS.items():
            try:
                getattr(manager.hook, hook)(register=partial(self._add, kind, plugin, origin))
            except UserError:
                raise
            except Exception as error:
                raise UserError(f"The plugin {origin} failed in {hook}: {error!r}") from error
        if sum(map(len, self.entries.values())) == before:
            message = f"The plugin {origin} registers nothing. Is each hook marked @hookimpl?"
            warnings.warn(message, stacklevel=1)

    def _add(
        self, kind: str, plugin: ModuleType, origin: str, name: str, target: Callable[..., Any]
    ) -> None:
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise UserError(
                f"The plugin {origin} names a {kind} {name!r}. Use letters, digits and -."
            )
        if name in self.entries[kind]:
            first = self.entries[kind][name].origin
            raise UserError(f"Both {first} and {origin} register the {kind} {name!r}. Rename one.")
        self.entries[kind][name] = Entry(kind, name, target, origin, partial(_hash_code, plugin))


def _import_file(path: Path) -> ModuleType:
    name = f"daemon_eval_plugin_{digest(str(path.resolve()))}"
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or not path.is_file():
        raise UserError(f"There is no Python file {path}. --plugin takes the path of a .py file.")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        # Compiled afresh: cached bytecode misses an edit made within the same second.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except Exception as error:
        raise UserError(f"The plugin {path} failed to load: {error!r}") from error
    return module


def _hash_code(plugin: ModuleType) -> str:
    """Of the plugin's file, or of the whole package that it is in."""
    top = sys.modules[inspect.getmodule(plugin).__name__.partition(".")[0]]  # type: ignore[union-attr]
    folders = map(Path, getattr(top, "__path__", []))
    files = sorted(f for folder in folders for f in folder.rglob("*.py")) or [
        Path(str(top.__file__))
    ]
    return digest([hashlib.sha256(file.read_bytes()).hexdigest() for file in files])


def _hash_object(thing: object) -> str:
    """Of a function or instance, with the globals and closure that it uses."""
    from datasets.fingerprint import Hasher

    return str(Hasher.hash(thing))
