"""Computing a run's batches in other processes, through Ray."""

from importlib.util import find_spec
from typing import Any

from daemon_eval.runtime.context import RunContext
from daemon_eval.util.errors import UserError


def use_workers(context: RunContext, model: Any, count: int | None, address: str | None) -> None:
    """Send this run's batches to Ray workers. Nothing starts until a batch is missing.

    Args:
        context: The run.
        model: The model as the caller gave it, from which each worker makes its own.
        count: The number of workers. By default there is one for each GPU, or else each node.
        address: The address of a cluster to join. By default Ray starts on this machine.
    """
    if find_spec("ray") is None:
        raise UserError(
            "--workers and --ray need Ray, which is not installed. Leave them out, or in a clone, "
            "run: pip install '.[ray]'"
        )
    from daemon_eval.runtime.workers.ray_executor import RayExecutor

    context.cache.executor = RayExecutor(context, model, count, address)
