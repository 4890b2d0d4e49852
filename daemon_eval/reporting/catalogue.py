"""The listing that `plugins list` prints."""

from collections.abc import Mapping, Sequence
from typing import Any

from daemon_eval.runtime.registry import KINDS, Registry, RegistryEntry
from daemon_eval.util.options import REQUIRED
from daemon_eval.util.spec import write_value


def catalogue(registry: Registry) -> dict[str, list[dict[str, Any]]]:
    """Describe all that the plugins offer, by kind, as plain data."""
    return {
        hook.removeprefix("register_"): [
            _describe(entry) for _, entry in sorted(registry.entries[kind].items())
        ]
        for kind, (hook, _) in KINDS.items()
    }


def render(entries: Mapping[str, Sequence[Mapping[str, Any]]]) -> str:
    """Lay a catalogue out as text, with each entry's options on a line below it."""
    width = max((len(entry["name"]) for group in entries.values() for entry in group), default=0)
    lines = []
    for kind, group in entries.items():
        lines.append(kind)
        for entry in group:
            lines.append(f"  {entry['name']:{width}}  {entry['summary']}  [{entry['origin']}]")
            options = [k if v is None else f"{k}={v}" for k, v in entry["options"].items()]
            if options:
                lines.append(f"  {'':{width}}    {', '.join(options)}")
    return "\n".join(lines)


def _describe(entry: RegistryEntry) -> dict[str, Any]:
    options: dict[str, str | None] = {}
    for option in entry.options:
        if option.default is REQUIRED:
            options[option.name] = "<required>"
        else:
            options[option.name] = None if option.default is None else write_value(option.default)
    if entry.has_fit:
        options["fit"] = None
    options.pop(entry.option_in_name, None)
    return {
        "name": entry.name,
        "summary": entry.summary,
        "options": options,
        "origin": entry.origin,
    }
