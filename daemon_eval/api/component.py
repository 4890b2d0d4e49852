"""What metrics, decoders, backends and corpora have in common."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from daemon_eval.util.errors import UserError


@dataclass(frozen=True)
class Identity:
    label: str  # as the user wrote it
    spec: str  # with every option spelled out
    plugin: str
    source: Callable[[], str]  # hashes the code
    summary: str = ""  # the first line of its docstring

    @property
    def is_built_in(self) -> bool:
        return self.plugin.startswith("daemon-eval ")


class Component:
    """The base of every plugin class. Its constructor's arguments are its options.

    Each `context` below is a `Context`. That protocol is built on this class, and so is not named.
    """

    identity: Identity  # set by the registry

    def check(self, context: Any) -> None:
        """Raise `UserError` if this cannot work in the run. Called before any long work."""

    def depends_on(self, context: Any) -> Mapping[str, object]:
        """What decides the results besides the options and the code, such as a model's revision."""
        return {}

    def signature(self, context: Any) -> dict[str, object]:
        """Stored work is reused only while this stays the same."""
        identity = self.identity
        # Hashing the code matters only where work outlives the process.
        source = context.shared(identity.source, identity.source) if context.folder else None
        return {"spec": identity.spec, "source": source, **self.depends_on(context)}

    def fault(self, problem: str) -> UserError:
        identity = getattr(self, "identity", None)  # an object of the caller's may have none
        name = f"{identity.label} (from {identity.plugin})" if identity else type(self).__name__
        return UserError(f"{name} {problem}")

    @contextmanager
    def blamed(self, doing: str) -> Iterator[None]:
        """Turn an exception from the plugin's code into an error that names the plugin."""
        try:
            yield
        except UserError:
            raise
        except (Exception, SystemExit) as error:
            raise self.fault(f"failed {doing}: {type(error).__name__}: {error}") from error


class SelfContained(Component):
    """Uses no model of the run's but, if it is a decoder, the backend. So its work stays valid."""

    def depends_on(self, context: Any) -> Mapping[str, object]:
        return {}
