"""The file in a trained model's folder that says how it was trained."""

import json
from pathlib import Path
from typing import Any

from daemon_eval.util.errors import UserError
from daemon_eval.util.storage import check_format

RECORD = "training.json"


def training_record(model: str | Path) -> dict[str, Any]:
    """Return the record that `tune` left in a model's folder, or an empty dict if there is none.

    It has the training's `settings`, the metrics that were its `aims`, and the `documents` that it
    saw. Once the training has finished, it also has its `history`.

    Args:
        model: The model's folder.
    """
    if not (path := Path(model, RECORD).expanduser()).exists():
        return {}
    try:
        record: dict[str, Any] = json.loads(path.read_bytes())
        check_format(record["format"], path)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} is damaged, or is not from `tune`. Move it away.") from error
    return record
