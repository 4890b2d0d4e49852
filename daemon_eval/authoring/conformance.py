"""Running the conformance checks on plugins."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Unpack

from daemon_eval.authoring.checks import CHECKS
from daemon_eval.harness.loading import open_context, specs
from daemon_eval.harness.settings import Settings, complete
from daemon_eval.runtime.batch_cache import BatchCache
from daemon_eval.runtime.context import RunContext
from daemon_eval.runtime.presets import LOCAL_BACKEND
from daemon_eval.runtime.registry import Entry
from daemon_eval.util.errors import UserError, unknown
from daemon_eval.util.options import REQUIRED
from daemon_eval.util.spec import Spec

_SMALL: Settings = {"max_new_tokens": 6, "constraints": ["tok-rep-8"], "progress": False}


@dataclass(frozen=True)
class Outcome:
    verdict: Literal["ok", "FAILED", "skipped"]
    subject: str
    reason: str = ""

    def __str__(self) -> str:
        return f"{self.verdict:8}{self.subject}{': ' if self.reason else ''}{self.reason}"


def check_metric(metric: Any, **settings: Unpack[Settings]) -> None:
    """A finite value or None for each text, empty ones too, whatever the batch, every time."""
    _check("metric", metric, _context(settings))


def check_decoder(decoder: Any, **settings: Unpack[Settings]) -> None:
    """A text for each prompt, an empty one too, that the seed decides and the batch does not."""
    _check("decoder", decoder, _context(settings))


def check_backend(backend: Any, /, **settings: Unpack[Settings]) -> None:
    """As for a decoder, and the count, length and log-probabilities that were asked for."""
    _check("backend", backend, _context(settings))


def check_plugins(wanted: Sequence[str] = (), **settings: Unpack[Settings]) -> Iterator[Outcome]:
    """The given SPECs, or else all that `plugins` offer, or else all that is installed."""
    context = _context(settings)
    registry, files = context.registry, [str(file) for file in settings.get("plugins", [])]
    entries = [entry for kind in CHECKS for entry in registry.entries[kind].values()]
    if not wanted:
        yield from (Outcome("FAILED", problem) for problem in registry.broken)
        for entry in entries:
            if not files or entry.origin in files:
                yield _outcome(entry, None, context)
    for spec in wanted:
        name = Spec.parse(spec).name
        named = [entry for entry in entries if entry.answers_to(name)]
        if not named:
            raise unknown("metric, decoder or backend", name, [entry.name for entry in entries])
        yield from (_outcome(entry, spec, context) for entry in named)


def _outcome(entry: Entry, spec: str | None, context: RunContext) -> Outcome:
    subject = f"{entry.kind} {spec or entry.name}"
    try:
        if spec is None:
            spec = entry.name.replace(f"{{{entry.option_in_name}}}", "2")
            needed = {o.name for o in entry.options if o.default is REQUIRED} - {
                entry.option_in_name
            }
            if needed:
                return Outcome("skipped", subject, f"give it as a SPEC with {', '.join(needed)}")
        _check(entry.kind, spec, context)
    except (AssertionError, UserError) as error:
        return Outcome("FAILED", subject, str(error))
    return Outcome("ok", subject)


def _context(settings: Settings) -> RunContext:
    """The model runs in float32 unless told otherwise, so that rounding is blamed on no plugin."""
    context = open_context(complete(_SMALL | settings))
    backend = Spec.parse(context.backend_spec)
    if backend.name != LOCAL_BACKEND:
        return context
    wide = Spec(backend.name, {"dtype": "float32", **backend.options})
    return replace(context, backend_spec=str(wide))


def _check(kind: str, wanted: Any, context: RunContext) -> None:
    try:
        # With no stored work, or a repeat would agree with itself for nothing.
        CHECKS[kind](
            specs(context.registry, kind, [wanted])[0], replace(context, cache=BatchCache())
        )
    except UserError as error:
        raise AssertionError(str(error)) from error
