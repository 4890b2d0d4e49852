"""The exporter contract: an engine for which `daemon-eval export` can write a decoder."""

from abc import ABC, abstractmethod

from daemon_eval.api.component import Component
from daemon_eval.api.model import Model
from daemon_eval.api.request import Request


class Exporter(Component, ABC):
    """Writes a decoder as an inference engine's settings. `export --to` selects it by name."""

    @abstractmethod
    def render(self, request: Request, model: Model | None) -> str:
        """Return the whole file, or raise `UserError` to name what the engine cannot express.

        Args:
            request: How to sample. Its `max_new_tokens` is `NO_LIMIT` unless the user gave one.
            model: The model that the engine will run, if the user or the run has named one.
        """
