"""Loading plugins, and turning a SPEC into a checked object."""

import copy
import inspect
import re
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
from daemon_eval.errors import UserError, unknown
from daemon_eval.metric import Metric
from daemon_eval.options import Option, check_options, options_of
from daemon_eval.sources import hash_code, hash_object, import_file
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
        if isinstance(target, base):  # a copy, since the caller's own is never changed
            return lambda *_: copy.copy(target), []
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
        return bool(getattr(self.target, "has_fit", bool)())

    @property
    def summary(self) -> str:
        first = (self.target.__doc__ or "").strip().partition("\n")[0]
        # A dataclass with no docstring is given its signature as one.
        return "" if first.startswith(f"{getattr(self.target, '__name__', '')}(") else first

    @property
    def option_in_name(self) -> str:
        return self.name.rstrip("}").partition("{")[2]

    def answers_to(self, name: str) -> bool:
        return name == self.name or bool(self._option_from(name))

    def _option_from(self, name: str) -> dict[str, str]:
        stem = self.name.partition("{")[0]
        if self.option_in_name and name.startswith(stem) and name[len(stem) :].isdigit():
            return {self.option_in_name: name[len(stem) :]}
        return {}

    def build(self, spec: Spec, label: str, *arguments: object) -> Any:
        given = {**spec.options, **self._option_from(spec.name)}
        values = check_options(spec.name, self.options, given)
        try:
            component = self._recipe[0](*arguments, **values)
        except UserError:
            raise
        except (Exception, SystemExit) as error:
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
        self.defaults: Mapping[str, Mapping[str, str]] = {}  # the run's own, by metric
        self.broken: list[str] = []
        for point in entry_points(group="daemon_eval"):
            origin = f"{point.dist.name} {point.dist.version}" if point.dist else point.value
            self._load(point.load, origin, f"{point.name!r} of {origin}")
        for file in {Path(file).resolve(): Path(file) for file in files}.values():
            if file.suffix != ".py" or not file.is_file():
                raise UserError(
                    f"There is no Python file {file}. --plugin takes a .py file's path."
                )
            self._load(partial(import_file, file), str(file), str(file))

    def find(self, kind: str, name: str) -> Entry:
        entries = self.entries[kind]
        for entry in entries.values():
            if entry.answers_to(name):
                return entry
        raise unknown(kind, name, entries)

    def build(self, kind: str, wanted: str | Spec, *arguments: object) -> Any:
        spec = Spec.parse(wanted) if isinstance(wanted, str) else wanted
        if kind == "metric":
            spec = Spec(spec.name, {**self.defaults.get(spec.name, {}), **spec.options})
        return self.find(kind, spec.name).build(spec, str(wanted), *arguments)

    def adopt(self, kind: str, thing: Any) -> str:
        """Register an object of the caller's, and return its name."""
        for entry in self.entries[kind].values():
            if entry.target is thing:
                return entry.name
        stem = re.sub(r"[<>]", "", getattr(thing, "__name__", type(thing).__name__))
        name, copies = stem, 1
        while any(entry.answers_to(name) for entry in self.entries[kind].values()):
            copies += 1
            name = f"{stem}.{copies}"
        self.entries[kind][name] = Entry(
            kind, name, thing, "the caller", partial(hash_object, thing)
        )
        return name

    def _load(self, load: Callable[[], ModuleType], origin: str, title: str) -> None:
        try:
            plugin = load()
        except (Exception, SystemExit) as error:
            self.broken.append(
                f"The plugin {title} failed to load: {type(error).__name__}: {error}"
            )
            warnings.warn(self.broken[-1], stacklevel=1)
            return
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
            except (Exception, SystemExit) as error:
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
        entry = Entry(kind, name, target, origin, partial(hash_code, plugin))
        for other in self.entries[kind].values():
            if other.answers_to(name) or entry.answers_to(other.name):
                raise UserError(
                    f"Both {other.origin} and {origin} register the {kind} {name!r}. Rename one."
                )
        self.entries[kind][name] = entry
