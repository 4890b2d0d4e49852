"""Our tasks and our model for lm-evaluation-harness. Only the submodules import it."""

from pathlib import Path

TASKS = Path(__file__).with_name("tasks")  # for --include_path
