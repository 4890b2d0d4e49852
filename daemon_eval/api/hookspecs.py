"""The hooks that a plugin may implement. Each calls `register(name, thing)` for what it offers."""

from collections.abc import Callable
from typing import Any

import pluggy

hookspec = pluggy.HookspecMarker("daemon_eval")

#: The decorator that marks a function as one of a plugin's hooks: `register_metrics`,
#: `register_decoders`, `register_features`, `register_backends`, `register_corpora`,
#: `register_reporters`, `register_exporters` or `register_commands`. Each hook takes one argument,
#: `register`. To replace what another plugin offers under the same name, write
#: `@hookimpl(tryfirst=True)`.
hookimpl = pluggy.HookimplMarker("daemon_eval")

#: The type of a hook's argument. Call `register(name, thing)` for each class or function that the
#: plugin offers. A name such as `seq-rep-{n}` takes the option `n` from its last digits.
Register = Callable[[str, Callable[..., Any]], None]


@hookspec
def register_metrics(register: Register) -> None:
    """Offer `Metric` classes, or functions of a prompt and a continuation."""


@hookspec
def register_decoders(register: Register) -> None:
    """Offer `Decoder` classes, logits processors, or functions from prompts to texts."""


@hookspec
def register_features(register: Register) -> None:
    """Offer `TokenFeature` classes, which `daemon` can add to its calibrated proposal."""


@hookspec
def register_backends(register: Register) -> None:
    """Offer `Backend` classes."""


@hookspec
def register_corpora(register: Register) -> None:
    """Offer `Corpus` classes."""


@hookspec
def register_reporters(register: Register) -> None:
    """Offer report formats: `Reporter` classes, or functions from a list of `Results` to text."""


@hookspec
def register_exporters(register: Register) -> None:
    """Offer `Exporter` classes, which write a decoder as an engine's settings."""


@hookspec
def register_commands(register: Register) -> None:
    """Offer click commands or groups, which become subcommands of `daemon-eval`."""
