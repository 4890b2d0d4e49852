"""Loading plugins, and turning a SPEC into a checked object."""

import copy
import inspect
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import pluggy

from daemon_eval.api import hookspecs
from daemon_eval.api.backend import Backend
from daemon_eval.api.component import Component, Identity
from daemon_eval.api.corpus import Corpus
from daemon_eval.api.decoder import Decoder
from daemon_eval.api.exporter import Exporter
from daemon_eval.api.metric import Metric
from daemon_eval.api.reporter import Reporter
from daemon_eval.api.token_feature import TokenFeature
from daemon_eval.runtime.adapters import Factory, adapt
from daemon_eval.util.code_hash import hash_code, hash_object, import_file
from daemon_eval.util.errors import UserError, unknown
from daemon_eval.util.options import Option, check_options, options_of
from daemon_eval.util.spec import Spec

KINDS: Mapping[str, tuple[str, type[Component]]] = {
    "metric": ("register_metrics", Metric),
    "decoder": ("register_decoders", Decoder),
    "feature": ("register_features", TokenFeature),
    "backend": ("register_backends", Backend),
    "corpus": ("register_corpora", Corpus),
    "reporter": ("register_reporters", Reporter),
    "exporter": ("register_exporters", Exporter),
    "command": ("register_commands", Component),  # A click command is run, and never built.
}
_NAME = re.compile(r"[\w.-]+(\{\w+\})?")


@dataclass(frozen=True)
class RegistryEntry:
    """Something that a plugin offers.

    Attributes:
        kind: One of `KINDS`.
        name: Its name in a SPEC. One such as `seq-rep-{n}` ends in the value of an option.
        target: The class, function or object that was registered.
        origin: The plugin's package and version, or its file.
        source: A function that hashes the plugin's code.
        priority: 1 if its hook is marked `tryfirst`, -1 if `trylast`, and otherwise 0.
    """

    kind: str
    name: str
    target: Callable[..., Any]
    origin: str
    source: Callable[[], str]
    priority: int = 0

    @cached_property
    def _factory_and_options(self) -> tuple[Factory, list[Option]]:
        base, target = KINDS[self.kind][1], self.target
        if inspect.isclass(target) and issubclass(target, base):
            return target, options_of(target, skip=int(base is Backend))
        if isinstance(target, base):  # It is copied, so the caller's own never changes.
            return lambda *_: copy.copy(target), []
        if callable(target) and (adapted := adapt(self.kind, target)):
            return adapted
        raise UserError(
            f"The {self.kind} {self.name!r} from {self.origin} is {target!r}. "
            f"Register a subclass of daemon_eval.{base.__name__}."
        )

    @property
    def options(self) -> list[Option]:
        return [] if self.kind == "command" else self._factory_and_options[1]

    @property
    def has_fit(self) -> bool:
        return hasattr(self.target, "has_fit") and bool(self.target.has_fit())

    @property
    def summary(self) -> str:
        """The first line of the target's docstring."""
        first = (self.target.__doc__ or "").strip().partition("\n")[0]
        # A dataclass with no docstring is given its signature as one.
        return "" if first.startswith(f"{getattr(self.target, '__name__', '')}(") else first

    @property
    def option_in_name(self) -> str:
        """The option that the name ends in, such as `n` for `seq-rep-{n}`, or else ""."""
        return self.name.rstrip("}").partition("{")[2]

    def answers_to(self, name: str) -> bool:
        """Tell whether a SPEC's name means this entry, as `seq-rep-4` means `seq-rep-{n}`."""
        return name == self.name or bool(self._option_from(name))

    def _option_from(self, name: str) -> dict[str, str]:
        stem = self.name.partition("{")[0]
        if self.option_in_name and name.startswith(stem) and name[len(stem) :].isdigit():
            return {self.option_in_name: name[len(stem) :]}
        return {}

    def build(self, spec: Spec, label: str, *arguments: object) -> Any:
        """Check the SPEC's options, and construct the component with `arguments` before them."""
        given = {**spec.options, **self._option_from(spec.name)}
        values = check_options(spec.name, self.options, given)
        try:
            component = self._factory_and_options[0](*arguments, **values)
        except UserError:
            raise
        except (Exception, SystemExit) as error:
            raise UserError(f"{label} (from {self.origin}) failed to start: {error!r}") from error
        spelled = {o.name: values.get(o.parameter, o.default) for o in self.options}
        full = Spec(spec.name, {k: value for k, value in spelled.items() if value is not None})
        # A frozen dataclass refuses plain assignment.
        identity = Identity(label, str(full), self.origin, self.source, self.summary)
        object.__setattr__(component, "identity", identity)
        return component


class Registry:
    """Everything that the plugins offer, by kind and name.

    Args:
        files: Python files to load as plugins, besides the installed ones.

    Attributes:
        models: The values of `--evaluator` and `--encoder`, for the metrics that take them.
        featurisers: The values of `--featuriser`, for the metrics that have that option.
        broken: A message for each plugin that could not be imported.
    """

    def __init__(self, files: Iterable[str | Path] = ()) -> None:
        self.entries: dict[str, dict[str, RegistryEntry]] = {kind: {} for kind in KINDS}
        self.models: Mapping[str, str | None] = {}
        self.featurisers: Sequence[str] = ()
        self.broken: list[str] = []
        manager = pluggy.PluginManager("daemon_eval")
        manager.add_hookspecs(hookspecs)
        origins: dict[object, str] = {}
        for load, origin, title in _plugins(files):
            if (plugin := self._imported(load, title)) and plugin not in origins:
                origins[plugin] = origin
                _register(manager, plugin, origin, title)
        offering = {plugin for kind in KINDS for plugin in self._call(manager, kind, origins)}
        for origin in (origins[plugin] for plugin in origins if plugin not in offering):
            message = f"The plugin {origin} registers nothing. Is each hook marked @hookimpl?"
            warnings.warn(message, stacklevel=1)

    def find(self, kind: str, name: str) -> RegistryEntry:
        """Return the entry that a name means, or raise an error that lists the choices."""
        entries = self.entries[kind]
        for entry in entries.values():
            if entry.answers_to(name):
                return entry
        raise unknown(kind, name, entries)

    def build(self, kind: str, wanted: str | Spec, *arguments: object) -> Any:
        """Construct the component that a SPEC names. A backend needs its model in `arguments`."""
        spec = Spec.parse(wanted) if isinstance(wanted, str) else wanted
        entry = self.find(kind, spec.name)
        if model := self.models.get(getattr(entry.target, "model_setting", None) or ""):
            spec = Spec(spec.name, {"model": model, **spec.options})
        if self.featurisers and any(option.name == "featurisers" for option in entry.options):
            spec = Spec(spec.name, {"featurisers": list(self.featurisers), **spec.options})
        return entry.build(spec, str(wanted), *arguments)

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
        self.entries[kind][name] = RegistryEntry(
            kind, name, thing, "the caller", partial(hash_object, thing)
        )
        return name

    def _imported(self, load: Callable[[], object], title: str) -> object:
        """Import a plugin. If that fails, warn and return None, so that the others still work."""
        try:
            return load()
        except (Exception, SystemExit) as error:
            reason = f"{type(error).__name__}: {error}"
            self.broken.append(f"The plugin {title} failed to load: {reason}")
            warnings.warn(self.broken[-1], stacklevel=1)
            return None

    def _call(
        self, manager: pluggy.PluginManager, kind: str, origins: Mapping[object, str]
    ) -> Iterator[object]:
        """Call one kind's hook in pluggy's order, and yield the plugins that offer something."""
        hook = KINDS[kind][0]
        # Each plugin is called alone, so that its entries and its errors can name it.
        for impl in reversed(getattr(manager.hook, hook).get_hookimpls()):
            plugin, origin = impl.plugin, origins[impl.plugin]
            offered: list[tuple[str, Callable[..., Any]]] = []
            alone = manager.subset_hook_caller(
                hook, [each for each in origins if each is not plugin]
            )
            try:
                alone(register=lambda name, target, found=offered: found.append((name, target)))
            except UserError:
                raise
            except (Exception, SystemExit) as error:
                raise UserError(f"The plugin {origin} failed in {hook}: {error!r}") from error
            source, priority = partial(hash_code, plugin), impl.tryfirst - impl.trylast
            for name, target in offered:
                self._add(RegistryEntry(kind, name, target, origin, source, priority))
                yield plugin

    def _add(self, entry: RegistryEntry) -> None:
        kind, name, origin = entry.kind, entry.name, entry.origin
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise UserError(
                f"The plugin {origin} names a {kind} {name!r}. Use letters, digits and -."
            )
        for other in self.entries[kind].values():
            if other.answers_to(name) or entry.answers_to(other.name):
                if other.priority <= entry.priority:
                    raise UserError(
                        f"Both {origin} and {other.origin} register the {kind} {other.name!r}. "
                        "Rename one, or mark one hook with @hookimpl(tryfirst=True)."
                    )
                if name == other.name:
                    return
        self.entries[kind][name] = entry


def _plugins(files: Iterable[str | Path]) -> Iterator[tuple[Callable[[], object], str, str]]:
    """Yield each plugin's loader, its origin, and a title that names it within its package."""
    for point in entry_points(group="daemon_eval"):
        origin = f"{point.dist.name} {point.dist.version}" if point.dist else point.value
        yield point.load, origin, f"{point.name!r} of {origin}"
    for file in {Path(file).resolve(): Path(file) for file in files}.values():
        if file.suffix != ".py" or not file.is_file():
            raise UserError(f"There is no Python file {file}. --plugin takes a .py file's path.")
        yield partial(import_file, file), str(file), str(file)


def _register(manager: pluggy.PluginManager, plugin: object, origin: str, title: str) -> None:
    try:
        manager.register(plugin, title)
        manager.check_pending()
    except pluggy.PluginValidationError as error:
        hooks = ", ".join(f"{hook}(register)" for hook, _ in KINDS.values())
        reason = str(error).partition(" in plugin")[0]
        raise UserError(f"The plugin {origin}: {reason}. The hooks are {hooks}.") from error
