"""DAEMON decoding, and a harness that scores any decoder against human text."""

from daemon_eval.backend import (
    Ability,
    Backend,
    Continuation,
    Likelihood,
    Prompt,
    Request,
    Stepper,
)
from daemon_eval.corpus.source import Corpus, Document, Pair
from daemon_eval.decoder import Constraint, Decoder, Fit, HumanLikelihood, Sampler
from daemon_eval.errors import UserError
from daemon_eval.example import Example
from daemon_eval.hookspecs import Register, hookimpl
from daemon_eval.metric import DerivedMetric, Estimate, Metric, SetMetric, Text, TextMetric
from daemon_eval.models import Model
