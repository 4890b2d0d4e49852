"""Train the targets into a model's weights, so that plain sampling meets them."""

from argparse import SUPPRESS, ArgumentParser, Namespace
from typing import Any

from daemon_eval.cli import flags
from daemon_eval.training.config import METHODS, WEIGHTS, TrainingConfig

_COUNT: dict[str, Any] = {"type": int, "metavar": "N"}
_RECIPE: dict[str, dict[str, Any]] = {
    "method": {"choices": METHODS, "help": f"(default: {TrainingConfig.method})"},
    "steps": {**_COUNT, "help": f"batches (default: one pass, and at least {TrainingConfig.steps})"},
    "batch-size": {**_COUNT, "help": f"texts in each (default: {TrainingConfig.batch_size})"},
    "learning-rate": {"type": float, "metavar": "X", "help": "at first; it falls to 0"},
    "weights": {"choices": WEIGHTS, "help": "those to train (default: gains, toward targets)"},
    "lora": {"type": int, "metavar": "RANK", "help": "train adapters, and merge them in"},
    "reuse": {**_COUNT, "help": "reinforce: clipped updates from each batch (default: 1)"},
    "teacher": {"metavar": "SPEC", "help": "whose candidates are learnt from (default: daemon)"},
    "judgments": {"nargs": "+", "metavar": "FILE", "help": "dpo: learn from pairwise judgments"},
    "key": {"dest": "keys", "action": "append", "metavar": "RUN", "help": "of their sheet"},
    "trait": {"metavar": "NAME", "help": "use only the judgments of this trait"},
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--out", metavar="DIR", required=True, help="where to save the model")
    for name, flag in _RECIPE.items():
        parser.add_argument(f"--{name}", default=SUPPRESS, **flag)
    names = [*flags.MODEL, *flags.FITTING, "eval-data", "eval-size", "decoder", "metric", "seeds"]
    flags.add(parser, [name for name in names if name != "tokenizer"])
    parser.add_argument("--json", action="store_true", help="print JSON, not tables")


def main(arguments: Namespace) -> None:
    from daemon_eval.training.tuning import tune

    recipe = {name: value for name, value in vars(arguments).items() if name in vars(TrainingConfig())}
    flags.show(tune(**recipe, **flags.settings(arguments)), arguments)
