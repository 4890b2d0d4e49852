"""Our tasks and our model for lm-evaluation-harness, which only the submodules import."""

from pathlib import Path

TASKS = Path(__file__).with_name("tasks")  # This is the folder for lm-eval's --include_path.
