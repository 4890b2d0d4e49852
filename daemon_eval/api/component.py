"""The base class of every plugin: its identity, its checks and its part in caching."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from daemon_eval.util.errors import UserError


@dataclass(frozen=True)
class Identity:
    """Where a plugin object came from, and how it was configured.

    Attributes:
        label: Its SPEC as the user wrote it. Use this in messages.
        spec: Its SPEC with every option spelled out. Use this in keys.
        plugin: The package and version, or the file, that registered it.
        source: A function that returns a hash of its code.
        summary: The first line of its docstring.
    """

    label: str
    spec: str
    plugin: str
    source: Callable[[], str]
    summary: str = ""

    @property
    def is_built_in(self) -> bool:
        """Whether it comes with daemon-eval."""
        return self.plugin.startswith("daemon-eval ")


class Component:
    """The base class of metrics, decoders, backends, corpora and reporters.

    A subclass's constructor arguments, or its fields if it is a dataclass, are its options in a
    SPEC. The first line of its docstring is shown by `plugins list`. Keep the constructor quick,
    and load anything large through `Context.shared`.

    Attributes:
        identity: Its name and origin. This is set just after the constructor returns.
    """

    identity: Identity

    def check(self, context: Any) -> None:
        """Raise `UserError` if this plugin cannot work in the run. It is called before long work.

        Args:
            context: The run's `Context`.
        """

    def depends_on(self, context: Any) -> Mapping[str, object]:
        """Return, as plain data, what decides the results besides the options and the code.

        Examples are a model's `Model.revision` and a data file's `hash_file`. Stored work is reused
        only while these stay the same. A metric or decoder that does not define this method is
        taken to depend on all of the run's models, unless it inherits `SelfContained`.

        Args:
            context: The run's `Context`.
        """
        return {}

    def signature(self, context: Any) -> dict[str, object]:
        """Return the plugin's SPEC, the hash of its code, and all that `depends_on` names.

        A plugin that is built from others returns their signatures in its own `depends_on`.

        Args:
            context: The run's `Context`.
        """
        identity = self.identity
        # Hashing the code matters only where work outlives the process.
        source = context.shared(identity.source, identity.source) if context.folder else None
        return {"spec": identity.spec, "source": source, **self.depends_on(context)}

    def fault(self, problem: str) -> UserError:
        """Return an error that names this plugin and where it came from.

        Args:
            problem: The rest of the sentence, such as "must return one text for each prompt."
        """
        identity = getattr(self, "identity", None)  # An object that the caller made may have none.
        name = f"{identity.label} (from {identity.plugin})" if identity else type(self).__name__
        return UserError(f"{name} {problem}")

    @contextmanager
    def blamed(self, doing: str) -> Iterator[None]:
        """Return a context manager that turns any exception into an error that names this plugin.

        A `UserError` passes through unchanged.

        Args:
            doing: The words that follow "failed" in the message, such as "to sample".
        """
        try:
            yield
        except UserError:
            raise
        except (Exception, SystemExit) as error:
            raise self.fault(f"failed {doing}: {type(error).__name__}: {error}") from error


class SelfContained(Component):
    """A mixin for a plugin that uses none of the run's models. A decoder may use its backend.

    Its stored work then stays valid when the user changes another model, such as the evaluator.
    List it before the other base class, as in `class Length(SelfContained, TextMetric)`.
    """

    def depends_on(self, context: Any) -> Mapping[str, object]:
        """Return an empty dict, since the options and the code decide the results.

        Args:
            context: The run's `Context`.
        """
        return {}
