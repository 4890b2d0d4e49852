"""The reporter contract: a format in which `daemon-eval report` can write results."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

from daemon_eval.api.component import Component


class Reporter(Component, ABC):
    """A report format. `--format` selects it by name, and `--out` by a file's extension.

    Attributes:
        extension: The extension that selects it, without the dot. By default it is its name.
    """

    extension: ClassVar[str | None] = None

    @abstractmethod
    def render(self, tables: Sequence[Any], texts: bool) -> str:
        """Return the whole report.

        Args:
            tables: A `Results` for each table. Runs on the same examples are merged already.
            texts: Whether the user asked for the generated texts in place of the figures.
        """

    def checked_render(self, tables: Sequence[Any], texts: bool) -> str:
        """Call `render`, and trace any fault to the plugin.

        :meta private:
        """
        with self.blamed("to write the report"):
            if not isinstance(content := self.render(tables, texts), str):
                raise self.fault(f"must return the report as text, and gave {type(content)}.")
        return content
