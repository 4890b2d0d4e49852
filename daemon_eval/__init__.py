"""DAEMON decoding, and a harness that scores any decoder against human text."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from daemon_eval.api.backend import Ability, Backend, Stepper
from daemon_eval.api.component import Component, Identity, SelfContained
from daemon_eval.api.constraints import check_constraints, feature_metric, pursued_constraints
from daemon_eval.api.context import Context
from daemon_eval.api.conversation import Conversation, messages_of
from daemon_eval.api.corpus import Corpus, Document, Pair
from daemon_eval.api.decoder import (
    Constraint,
    Decoder,
    Fit,
    HumanLikelihood,
    Sampler,
    sample_trained,
    score_references,
)
from daemon_eval.api.encoder import TextEncoder
from daemon_eval.api.example import Example
from daemon_eval.api.exporter import Exporter
from daemon_eval.api.goal import Constraints, Goal
from daemon_eval.api.hookspecs import Register, hookimpl
from daemon_eval.api.jackknife import Jackknife
from daemon_eval.api.metric import (
    DerivedMetric,
    GroupMetric,
    Guard,
    MeanMetric,
    Metric,
    SetMetric,
    TextMetric,
)
from daemon_eval.api.model import Model
from daemon_eval.api.reasoning import UNFINISHED, answer_of
from daemon_eval.api.reporter import Reporter
from daemon_eval.api.request import Continuation, Likelihood, Prompt, Request
from daemon_eval.api.search import Search
from daemon_eval.api.step import PADDING, Step, Tilt
from daemon_eval.api.text import Estimate, Text
from daemon_eval.api.token_feature import Tables, TokenFeature, Tokens
from daemon_eval.api.tokenizer import Tokenizer
from daemon_eval.api.training_record import training_record
from daemon_eval.util.code_hash import hash_file
from daemon_eval.util.digest import digest
from daemon_eval.util.errors import UserError, excerpt
from daemon_eval.util.limits import NO_LIMIT
from daemon_eval.util.spec import Spec
from daemon_eval.util.storage import atomic_file
from daemon_eval.util.words import words

if TYPE_CHECKING:
    from daemon_eval.harness.exporting import export
    from daemon_eval.harness.failures import DecodersFailed
    from daemon_eval.harness.fitting import fit
    from daemon_eval.harness.generate_kwargs import generate_kwargs
    from daemon_eval.harness.generating import Generator, generate
    from daemon_eval.harness.preparing import prepare
    from daemon_eval.harness.running import run
    from daemon_eval.harness.sample_check import flaws_of_samples
    from daemon_eval.harness.scoring import score, score_files
    from daemon_eval.harness.settings import Settings
    from daemon_eval.harness.study import study
    from daemon_eval.reporting.blocks import Block, metric_block
    from daemon_eval.reporting.writing import report
    from daemon_eval.results.profile import Profile, Term, TraitGap
    from daemon_eval.results.results import (
        Comparison,
        Floor,
        Perplexity,
        Results,
        Row,
        Tuning,
        Verdict,
    )
    from daemon_eval.results.saved_fit import Conditions, SavedFit
    from daemon_eval.training.tuning import tune

# Imported on first use, which keeps `--help` and the loading of plugins quick.
_LAZY = {
    "export": "harness.exporting",
    "fit": "harness.fitting",
    "flaws_of_samples": "harness.sample_check",
    "generate": "harness.generating",
    "generate_kwargs": "harness.generate_kwargs",
    "prepare": "harness.preparing",
    "run": "harness.running",
    "study": "harness.study",
    "score": "harness.scoring",
    "score_files": "harness.scoring",
    "report": "reporting.writing",
    "tune": "training.tuning",
    "Block": "reporting.blocks",
    "metric_block": "reporting.blocks",
    "Generator": "harness.generating",
    "DecodersFailed": "harness.failures",
    "Settings": "harness.settings",
    "Results": "results.results",
    "Row": "results.results",
    "Floor": "results.results",
    "Perplexity": "results.results",
    "Comparison": "results.results",
    "Tuning": "results.results",
    "Verdict": "results.results",
    "Profile": "results.profile",
    "Term": "results.profile",
    "TraitGap": "results.profile",
    "SavedFit": "results.saved_fit",
    "Conditions": "results.saved_fit",
}

__all__ = [
    "NO_LIMIT",
    "PADDING",
    "UNFINISHED",
    "Ability",
    "Backend",
    "Block",
    "Comparison",
    "Component",
    "Conditions",
    "Constraint",
    "Constraints",
    "Context",
    "Continuation",
    "Conversation",
    "Corpus",
    "Decoder",
    "DecodersFailed",
    "DerivedMetric",
    "Document",
    "Estimate",
    "Example",
    "Exporter",
    "Fit",
    "Floor",
    "Generator",
    "Goal",
    "GroupMetric",
    "Guard",
    "HumanLikelihood",
    "Identity",
    "Jackknife",
    "Likelihood",
    "MeanMetric",
    "Metric",
    "Model",
    "Pair",
    "Perplexity",
    "Profile",
    "Prompt",
    "Register",
    "Reporter",
    "Request",
    "Results",
    "Row",
    "Sampler",
    "SavedFit",
    "Search",
    "SelfContained",
    "SetMetric",
    "Settings",
    "Spec",
    "Step",
    "Stepper",
    "Tables",
    "Term",
    "Text",
    "TextEncoder",
    "TextMetric",
    "Tilt",
    "TokenFeature",
    "Tokenizer",
    "Tokens",
    "TraitGap",
    "Tuning",
    "UserError",
    "Verdict",
    "answer_of",
    "atomic_file",
    "check_constraints",
    "digest",
    "excerpt",
    "export",
    "feature_metric",
    "fit",
    "flaws_of_samples",
    "generate",
    "generate_kwargs",
    "hash_file",
    "hookimpl",
    "messages_of",
    "metric_block",
    "prepare",
    "pursued_constraints",
    "report",
    "run",
    "sample_trained",
    "score",
    "score_files",
    "score_references",
    "study",
    "training_record",
    "tune",
    "words",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"daemon_eval.{_LAZY[name]}"), name)
