"""The command `tune`."""

from functools import partial
from typing import Any

import click

import daemon_eval
from daemon_eval.cli import flags
from daemon_eval.cli.output import show_results
from daemon_eval.cli.parsing import TopicCommand
from daemon_eval.runtime.presets import FITTED_DECODER
from daemon_eval.training.config import METHODS, WEIGHTS, TrainingConfig

_training = partial(flags.option, topic="Training", show_default=True)
_count = partial(_training, type=int, metavar="N")
_judgments = partial(flags.option, topic="Human judgments")
_files = partial(_judgments, type=flags.PATH, multiple=True)


@click.command(cls=TopicCommand)
@_training(
    "--method", type=click.Choice(METHODS), default=TrainingConfig.method, help="How to train."
)
@_count(
    "--steps",
    help=f"The number of batches. By default it is one pass, and at least {TrainingConfig.steps}.",
)
@_count("--batch-size", default=TrainingConfig.batch_size, help="The number of texts in a batch.")
@_training("--learning-rate", type=float, metavar="X", help="The first rate, which falls to 0.")
@_training(
    "--weights",
    type=click.Choice(WEIGHTS),
    help="The weights to train. By default they are the gains, if there are targets.",
)
@_count("--lora", metavar="RANK", help="Train adapters of this rank, and merge them in.")
@_count(
    "--reuse",
    default=TrainingConfig.reuse,
    help="For reinforce, the clipped updates from each batch.",
)
@_training(
    "--teacher",
    metavar="SPEC",
    default=FITTED_DECODER,
    shell_complete=flags.complete_names("decoder"),
    help="The decoder whose candidates are learnt from.",
)
@_files("--judgments", metavar="FILE...", variadic=True, help="For dpo, the pairwise judgments.")
@_files("--key", "keys", metavar="RUN", help="The runs that their sheets were made from.")
@_judgments("--trait", metavar="NAME", help="Use only the judgments of this trait.")
@flags.settings(*set(flags.FITTING) - {"tokenizer"}, "decoders", "metrics", "seeds")
@flags.settings("answers", "featurisers")
@flags.setting("out", required=True, help="The folder to save the model in.")
@flags.as_json
def tune(as_json: bool = False, **given: Any) -> None:
    """Train the targets into a model's weights, so that plain sampling meets them.

    \b
    Example:
      daemon-eval tune --model gpt2 --data my-texts.jsonl --out my-model
    """
    show_results(daemon_eval.tune(**given), as_json)
