"""Running lm-eval's command line with our tasks and our model registered."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unittest.mock import patch

from lm_eval.__main__ import cli_evaluate
from lm_eval.tasks import TaskManager

import daemon_eval.lm_eval.model  # noqa: F401 - Importing it registers the model.
from daemon_eval.lm_eval import TASKS


def run_lm_eval(arguments: Sequence[str]) -> None:
    """Run lm-eval's command with these arguments."""
    # `--include_path` takes one folder, which is left to the user, so ours is added by a patch.
    original_init = TaskManager.__init__

    def init_with_our_tasks(
        self: Any, *args: Any, include_path: Any = None, **options: Any
    ) -> None:
        theirs = [include_path] if isinstance(include_path, str | Path) else include_path or []
        original_init(self, *args, include_path=[TASKS, *theirs], **options)

    with (
        patch.object(TaskManager, "__init__", init_with_our_tasks),
        patch.object(sys, "argv", ["lm-eval", *arguments]),
    ):
        cli_evaluate()
