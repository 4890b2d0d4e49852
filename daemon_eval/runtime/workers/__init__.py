"""Computing a run's batches in other processes, through Ray."""

from importlib.util import find_spec
from typing import Any

from daemon_eval.runtime.context import RunContext
from daemon_eval.util.errors import UserError


def spread(context: RunContext, model: Any, count: int | None, address: str | None) -> None:
    """Send this run's batches to Ray workers.

    `model` is as the caller gave it. Nothing starts until a batch is missing.
    """
    if find_spec("ray") is None:
        raise UserError(
            "--workers and --ray need Ray, which is not installed. Leave them out, or in a clone, "
            "run: pip install '.[ray]'"
        )
    from daemon_eval.runtime.workers.pool import Pool

    context.cache.executor = Pool(context, model, count, address)
