"""This metric is trained on the user's own judgments."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from daemon_eval import Context, Register, Text, TextMetric, UserError, hash_file, hookimpl
from daemon_eval_plugins.metrics.coherence import Coherence

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from daemon_eval_plugins.metrics.regressor import Regressor


@dataclass
class Preference(TextMetric):
    """What your own judgments predict for the text, by a regression on sentence embeddings.

    Attributes:
        judgments: The files or folders of judgments, in any form that `human rank` reads.
        key: The run that the raters' sheet was made from.
        trait: The trait to learn. By default all of them are learned together.
        model: The sentence encoder's hub id or folder.
    """

    judgments: str | tuple[str, ...]
    key: str | tuple[str, ...] = ()
    trait: str | None = None
    model: str = Coherence.model
    direction = "higher"

    def check(self, context: Context) -> None:
        if not (trained := self.regressor(context)).beats_chance:
            raise UserError(
                "preference does not predict these judgments clearly better than chance, so its "
                f"figures would be noise. Collect more, or try another model. "
                f"It was {trained.summary}"
            )

    def notes(self, context: Context) -> Sequence[str]:
        return [self.regressor(context).summary]

    def depends_on(self, context: Context) -> Mapping[str, object]:
        """Hash the judgments. They name their key by its content, so this covers the key too."""

        def hashes() -> list[str]:
            given = [self.judgments] if isinstance(self.judgments, str) else self.judgments
            paths = [Path(each).expanduser() for each in given]
            files = [f for path in paths for f in [path, *sorted(path.glob("*"))] if f.is_file()]
            return list(map(hash_file, files))

        return {
            "judgments": context.shared((Preference, self.judgments), hashes),
            **Coherence(self.model).depends_on(context),
        }

    def score(self, texts: Sequence[Text], context: Context) -> list[float | None]:
        return self.regressor(context).predict(
            texts, lambda unseen: self._features(unseen, context)
        )

    def regressor(self, context: Context) -> Regressor:
        """Return the regressor, which is trained once and stored with the run's other work."""
        from daemon_eval.human import Evidence, read_judgments
        from daemon_eval_plugins.metrics.regressor import Regressor

        def train() -> Regressor:
            evidence = Evidence.of(read_judgments(self.judgments, self.key, trait=self.trait))
            return Regressor.train(evidence, self._features(evidence.texts, context))

        def load() -> Regressor:
            trained = Regressor(**context.stored("preference", self.signature(context), train))
            print(f"{self.identity.label}: {trained.summary}", file=sys.stderr)
            return trained

        return context.shared((Regressor, self.identity.spec), load)

    def _features(self, texts: Sequence[Text], context: Context) -> NDArray[Any]:
        """Return each text's embedding and its cosine with the prompt's, or NaN if it is empty."""
        import numpy as np

        encoder = Coherence(self.model).encoder(context)
        pairs = [(text.prompt.strip(), text.continuation.strip()) for text in texts]
        distinct = list(dict.fromkeys(side for pair in pairs for side in pair))
        vectors = dict(
            zip(distinct, encoder.embed([side or "." for side in distinct]), strict=True)
        )
        rows = np.array([[*vectors[b], vectors[a] @ vectors[b] if a else 0.0] for a, b in pairs])
        rows[[not text for _, text in pairs]] = np.nan
        return rows


@hookimpl
def register_metrics(register: Register) -> None:
    register("preference", Preference)
