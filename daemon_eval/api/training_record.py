"""The file in a trained model's folder that says how it was trained."""

import json
from pathlib import Path
from typing import Any

from daemon_eval.util.errors import UserError
from daemon_eval.util.storage import check_format

RECORD = "training.json"


def training_record(model: str | Path) -> dict[str, Any]:
    """Its settings, aims and documents, and once it is whole its history. Empty if not `tune`'s."""
    if not (path := Path(model, RECORD).expanduser()).exists():
        return {}
    try:
        record: dict[str, Any] = json.loads(path.read_bytes())
        check_format(record["format"], path)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} is damaged, or is not from `tune`. Move it away.") from error
    return record
