"""Our tasks for lm-eval. They hand its texts to `score`, and so give the same figures."""

import json
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import datasets
from lm_eval.api.task import ConfigurableTask

from daemon_eval.api.conversation import Conversation
from daemon_eval.api.metric import DerivedMetric, Metric
from daemon_eval.api.text import Estimate
from daemon_eval.api.tokenizer import HEADROOM
from daemon_eval.corpus.outputs.reading import task_outputs
from daemon_eval.harness.loading import open_context, read_split
from daemon_eval.harness.pipeline import evaluate
from daemon_eval.harness.scoring import load_outputs
from daemon_eval.harness.settings import Settings, as_list, complete
from daemon_eval.lm_eval.generation_config import patch_hf_model
from daemon_eval.results.results import Results
from daemon_eval.runtime.presets import LM_EVAL_METRICS
from daemon_eval.util.errors import UserError, unknown
from daemon_eval.util.spec import Spec

# lm-eval's own model generates, so the `model` here is only the tokenizer and the evaluator.
_PINNED: Settings = {
    "model": "gpt2",
    "encoder": "sentence-transformers/all-MiniLM-L6-v2",
    "prompt_tokens": 32,
    "max_new_tokens": 128,
    "eval_size": 256,
    "chat": False,
}
_ALWAYS_ADJUSTABLE = ("metrics", "plugins")
_ADJUSTABLE = {
    "daemon_sotu": _ALWAYS_ADJUSTABLE,
    "daemon_wikitext": (*_ALWAYS_ADJUSTABLE, "path"),
    "daemon_file": (
        *_ALWAYS_ADJUSTABLE,
        *("data", "prompt_tokens", "max_new_tokens", "eval_size", "model", "encoder"),
    ),
}
_HUMAN, _MODEL = 0, 1  # These are the rows of the results.
Answer = Sequence[Any]  # It holds a document's index and the model's text.


class DaemonTask(ConfigurableTask):  # type: ignore[misc]
    """The class behind every task file in `tasks/`. The task's name chooses the corpus."""

    def __init__(self, config: dict[str, Any]) -> None:
        self.settings = _settings(config["task"], config.get("metadata") or {})
        context = open_context(self.settings)
        self.metrics: dict[str, Metric] = {n: context.metric(n) for n in self.settings["metrics"]}
        self.context, self.scored = context, dict[str, Results]()
        limit = math.ceil(HEADROOM * self.settings["max_new_tokens"])
        config = {name: value for name, value in config.items() if name != "class"}
        config["generation_kwargs"] = {**config["generation_kwargs"], "max_gen_toks": limit}
        super().__init__(config={**config, "metric_list": []})

    def download(self, dataset_kwargs: object = None, **_: object) -> None:
        # Only the evaluation half is used, so that a fit on the same corpus has seen none of it.
        examples = read_split(self.context, self.settings, fit=False, evaluate=True)[1].evaluation
        if any(isinstance(example.prompt, Conversation) for example in examples):
            raise UserError(
                "The data has chats with earlier turns or a system turn, and a task would send "
                "each as one text. Use `daemon-eval run`, which keeps the turns."
            )
        names = ("model", "encoder", "metrics", "max_new_tokens")
        pinned = json.dumps({name: self.settings.get(name) for name in names})
        self.docs = [
            {
                "index": index,
                "prompt": example.prompt,
                "reference": example.reference,
                "document": example.document,
                "columns": json.dumps(example.columns),
                "daemon_eval": pinned,
            }
            for index, example in enumerate(examples)
        ]
        self.dataset = {"test": datasets.Dataset.from_list(self.docs)}

    def build_all_requests(self, **options: Any) -> None:
        """Build the requests afresh, since lm-eval's cache ignores the data and the settings."""
        patch_hf_model()
        super().build_all_requests(**options | {"cache_requests": False})

    def dump_config(self) -> dict[str, Any]:
        """Add the notes and parts to the config, which lm-eval stores after all the figures."""
        notes = dict.fromkeys(note for results in self.scored.values() for note in _notes(results))
        # lm-eval wants a figure's name before scoring, and only scoring tells the parts' names.
        parts = {
            column: {
                part: {"value": e.value, "stderr": e.standard_error} for part, e in own.items()
            }
            for results in self.scored.values()
            for column, own in results.rows[_MODEL].parts.items()
        }
        return {**super().dump_config(), "notes": list(notes), "parts": parts}

    def process_results(self, doc: Mapping[str, Any], results: Sequence[str]) -> dict[str, Answer]:
        """Pass the text on unscored, since scoring needs the whole set and its documents."""
        return dict.fromkeys(self._figures(), (doc["index"], results[0]))

    def aggregation(self) -> dict[str, Callable[[Sequence[Answer]], float | str]]:
        return {name: partial(self._aggregate, read) for name, read in self._figures().items()}

    def higher_is_better(self) -> dict[str, bool]:
        directed = {n: m.direction for n, m in self.metrics.items() if m.direction != "human"}
        return {_key(name): direction == "higher" for name, direction in directed.items()}

    def _figures(self) -> dict[str, Callable[[Results], float | None]]:
        """Map each figure's name to the function that reads it from the results."""
        # lm-eval's standard errors treat texts as independent, so ours take the name `_stderr`.
        figures: dict[str, Callable[[Results], float | None]] = {}
        for name, metric in self.metrics.items():
            rows = {"": _MODEL, "_human": _HUMAN} if metric.has_human_figure else {"": _MODEL}
            for suffix, row in rows.items():
                key = _key(name) + suffix
                figures[key] = partial(_read, row, name, "value")
                figures[f"{key}_stderr"] = partial(_read, row, name, "standard_error")
        for name in (n for n, metric in self.metrics.items() if isinstance(metric, DerivedMetric)):
            figures[f"{_key(name)}_human"] = partial(_read_floor, name, "mean")
            figures[f"{_key(name)}_human_p95"] = partial(_read_floor, name, "p95")
        figures["length"] = lambda results: results.rows[_MODEL].mean_length
        figures["length_human"] = lambda results: results.rows[_HUMAN].mean_length
        figures["empty"] = lambda results: results.rows[_MODEL].empty
        return figures

    def _aggregate(
        self, read: Callable[[Results], float | None], answers: Sequence[Answer]
    ) -> float | str:
        key = json.dumps(answers)
        if key not in self.scored:
            outputs = task_outputs((self.docs[index], text) for index, text in answers)
            plan = load_outputs({"model": outputs}, {"plugins": self.settings["plugins"]})
            self.scored[key] = evaluate(plan)
            for note in _notes(self.scored[key]):
                warnings.warn(f"{self.config.task}: {note}", stacklevel=1)
        figure = read(self.scored[key])
        return "N/A" if figure is None else figure


def _notes(results: Results) -> list[str]:
    """List the run's notes, and the reason why any figure is N/A."""
    figures = results.rows[_MODEL].metrics.items()
    return [*results.notes, *(f"No {name} figure: {e.note}." for name, e in figures if e.note)]


def _read(row: int, metric: str, part: str, results: Results) -> float | None:
    figure: float | None = getattr(results.rows[row].metrics.get(metric, Estimate(None)), part)
    return figure


def _read_floor(metric: str, part: str, results: Results) -> float | None:
    return getattr(results.floors.get(metric), part, None)


def _key(spec: str) -> str:
    """Replace a SPEC's commas, since lm-eval ends a metric's name at the first."""
    return spec.replace(",", ";")


def _settings(task: str, metadata: Mapping[str, Any]) -> Settings:
    """Read the metadata's `daemon_` settings. lm-eval mixes the model's arguments in with them."""
    given: Any = {
        name.removeprefix("daemon_"): value
        for name, value in metadata.items()
        if name.startswith("daemon_")
    }
    for name in given.keys() - _ADJUSTABLE[task]:
        raise unknown(
            f"setting of {task},", f"daemon_{name}", [f"daemon_{n}" for n in _ADJUSTABLE[task]]
        )
    if task == "daemon_file":
        if "data" not in given:
            raise UserError("""daemon_file needs --metadata '{"daemon_data": "FILE"}'.""")
        given = {"eval_size": None, **given}
    else:
        path = {"path": given.pop("path")} if "path" in given else {}
        given["data"] = str(Spec(task.removeprefix("daemon_"), path))
    given["metrics"] = [
        name
        for item in as_list(given.get("metrics", "default"))
        for name in (LM_EVAL_METRICS if item == "default" else [item])
    ]
    return complete(_PINNED | given)
