"""DAEMON decoding, and a harness that scores any decoder against human text."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from daemon_eval.backend import Ability, Backend, Continuation, Likelihood, Prompt, Request, Stepper
from daemon_eval.component import SelfContained
from daemon_eval.context import Context
from daemon_eval.corpus.source import Corpus, Document, Pair
from daemon_eval.decoder import Constraint, Decoder, Fit, HumanLikelihood, Sampler
from daemon_eval.digest import digest
from daemon_eval.errors import UserError, excerpt
from daemon_eval.example import Example
from daemon_eval.goal import Goal
from daemon_eval.hookspecs import Register, hookimpl
from daemon_eval.metric import DerivedMetric, Estimate, Metric, SetMetric, Text, TextMetric
from daemon_eval.models import Model
from daemon_eval.search import Search
from daemon_eval.sources import hash_file
from daemon_eval.spec import Spec
from daemon_eval.tokenizer import Tokenizer
from daemon_eval.training.record import training_record
from daemon_eval.words import words

if TYPE_CHECKING:
    from daemon_eval.harness.failures import DecodersFailed
    from daemon_eval.harness.fitting import fit
    from daemon_eval.harness.generating import Generator, generate
    from daemon_eval.harness.preparing import prepare
    from daemon_eval.harness.results import Results
    from daemon_eval.harness.running import run
    from daemon_eval.harness.saved_fit import SavedFit
    from daemon_eval.harness.scoring import score, score_files
    from daemon_eval.harness.study import study
    from daemon_eval.reporting.writing import report
    from daemon_eval.training.tuning import tune

# Imported on first use, which keeps `--help` and the loading of plugins quick.
_LAZY = {
    "fit": "harness.fitting",
    "generate": "harness.generating",
    "prepare": "harness.preparing",
    "run": "harness.running",
    "study": "harness.study",
    "score": "harness.scoring",
    "score_files": "harness.scoring",
    "report": "reporting.writing",
    "tune": "training.tuning",
    "Generator": "harness.generating",
    "DecodersFailed": "harness.failures",
    "Results": "harness.results",
    "SavedFit": "harness.saved_fit",
}

__all__ = [
    "Ability", "Backend", "Constraint", "Context", "Continuation", "Corpus", "Decoder",
    "DecodersFailed", "DerivedMetric", "Document", "Estimate", "Example", "Fit", "Generator",
    "Goal", "HumanLikelihood", "Likelihood", "Metric", "Model", "Pair", "Prompt", "Register",
    "Request", "Results", "Sampler", "SavedFit", "Search", "SelfContained", "SetMetric", "Spec",
    "Stepper", "Text", "TextMetric", "Tokenizer", "UserError", "digest", "excerpt", "fit",
    "generate", "hash_file", "hookimpl", "prepare", "report", "run", "score", "score_files",
    "study", "training_record", "tune", "words",
]  # fmt: skip

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"daemon_eval.{_LAZY[name]}"), name)
