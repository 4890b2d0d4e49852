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
from daemon_eval.runtime.registry import RegistryEntry
from daemon_eval.util.errors import UserError, unknown
from daemon_eval.util.options import REQUIRED
from daemon_eval.util.spec import Spec

_SMALL: Settings = {"max_new_tokens": 6, "constraints": ["tok-rep-8"], "progress": False}


@dataclass(frozen=True)
class CheckResult:
    """The verdict on one plugin, which prints as a line of `plugins check`."""

    verdict: Literal["ok", "FAILED", "skipped"]
    subject: str
    reason: str = ""

    def __str__(self) -> str:
        return f"{self.verdict:8}{self.subject}{': ' if self.reason else ''}{self.reason}"


def check_metric(metric: Any, **settings: Unpack[Settings]) -> None:
    """Check that a metric gives each text a finite value or None, the same in any batch.

    Args:
        metric: A function, a `Metric` class or instance, or a SPEC.
        **settings: Settings as for `run`, such as `model` and `plugins`.
    """
    _check("metric", metric, _test_context(settings))


def check_decoder(decoder: Any, **settings: Unpack[Settings]) -> None:
    """Check that a decoder gives each prompt a text that the seed decides, and the batch does not.

    Args:
        decoder: A function, a logits processor, a `Decoder` class or instance, or a SPEC.
        **settings: Settings as for `run`, such as `model` and `plugins`.
    """
    _check("decoder", decoder, _test_context(settings))


def check_backend(backend: Any, /, **settings: Unpack[Settings]) -> None:
    """Check a backend's draws as a decoder's, and also their count, length and log-probabilities.

    Args:
        backend: A `Backend` class or instance, or a SPEC.
        **settings: Settings as for `run`, such as `model` and `plugins`.
    """
    _check("backend", backend, _test_context(settings))


def check_reporter(reporter: Any, **settings: Unpack[Settings]) -> None:
    """Check that a report format returns text for a small table, in which a figure has no value.

    Args:
        reporter: A function, a `Reporter` class or instance, or a SPEC.
        **settings: Settings as for `run`, such as `model` and `plugins`.
    """
    _check("reporter", reporter, _test_context(settings))


def check_plugins(
    wanted: Sequence[str] = (), **settings: Unpack[Settings]
) -> Iterator[CheckResult]:
    """Check the given SPECs, or else all that `plugins` offer, or else all that is installed."""
    context = _test_context(settings)
    registry, files = context.registry, [str(file) for file in settings.get("plugins", [])]
    entries = [entry for kind in CHECKS for entry in registry.entries[kind].values()]
    if not wanted:
        yield from (CheckResult("FAILED", problem) for problem in registry.broken)
        for entry in entries:
            if not files or entry.origin in files:
                yield _check_entry(entry, None, context)
        for entry in registry.entries["command"].values():
            if entry.origin in files:
                reason = "a command runs only from an installed package"
                yield CheckResult("skipped", f"command {entry.name}", reason)
    for spec in wanted:
        name = Spec.parse(spec).name
        named = [entry for entry in entries if entry.answers_to(name)]
        if not named:
            raise unknown(
                "metric, decoder, backend or reporter", name, [entry.name for entry in entries]
            )
        yield from (_check_entry(entry, spec, context) for entry in named)


def _check_entry(entry: RegistryEntry, spec: str | None, context: RunContext) -> CheckResult:
    subject = f"{entry.kind} {spec or entry.name}"
    try:
        if spec is None:
            spec = entry.name.replace(f"{{{entry.option_in_name}}}", "2")
            required = {option.name for option in entry.options if option.default is REQUIRED}
            if needed := required - {entry.option_in_name}:
                return CheckResult(
                    "skipped", subject, f"give it as a SPEC with {', '.join(needed)}"
                )
        _check(entry.kind, spec, context)
    except (AssertionError, UserError) as error:
        return CheckResult("FAILED", subject, str(error))
    return CheckResult("ok", subject)


def _test_context(settings: Settings) -> RunContext:
    """Open a small run, by default in float32 so that no plugin is blamed for rounding."""
    context = open_context(complete(_SMALL | settings))
    backend = Spec.parse(context.backend_spec)
    if backend.name != LOCAL_BACKEND:
        return context
    exact = Spec(backend.name, {"dtype": "float32", **backend.options})
    return replace(context, backend_spec=str(exact))


def _check(kind: str, wanted: Any, context: RunContext) -> None:
    try:
        (spec,) = specs(context.registry, kind, [wanted])
        # The cache is empty, since a repeat that is read from stored work would prove nothing.
        CHECKS[kind](spec, replace(context, cache=BatchCache()))
    except UserError as error:
        raise AssertionError(str(error)) from error
