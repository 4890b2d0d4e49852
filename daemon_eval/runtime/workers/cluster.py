"""Starting or joining Ray, and sharing out its hardware."""

import logging
import math
import os
import socket
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

import ray
from ray._private import ray_constants
from ray._private.node import Node

from daemon_eval.util.errors import UserError
from daemon_eval.util.streams import printable

_SECONDS_TO_ANSWER = 10
_QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Join a cluster, or start a local one. A connection of the caller's is used as it is."""
    if ray.is_initialized():
        yield
        return
    # By default Ray finds this machine's outward address by way of 8.8.8.8, and listens on every
    # interface. Under `uv run` it also uploads the working folder and installs packages.
    with (
        patch.multiple(
            ray_constants, ENABLE_RAY_CLUSTER=False, RAY_ENABLE_UV_RUN_RUNTIME_ENV=False
        ),
        patch("ray._private.worker.print_worker_logs", _print_notice),
    ):
        try:
            if address is None:
                _start()
            else:
                _join(address)
            yield
        finally:
            ray.shutdown()


def _print_notice(notice: Any, *_: object) -> None:
    """Print Ray's notices, as of a worker's death, on standard error and not among the results."""
    for line in notice["lines"]:
        print(printable(f"Ray: {line}"), file=sys.stderr)


def _start() -> None:
    inherited = {ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0", "RAY_USAGE_STATS_ENABLED": "0"}
    # The dashboard's process starts even with no dashboard, and asks the cloud metadata addresses
    # even with no usage statistics. No option stops it. The two monitors would have nothing to do.
    unwanted = ("start_api_server", "start_monitor", "start_log_monitor")
    skipped: dict[str, Any] = dict.fromkeys(unwanted, lambda *_, **__: None)
    with patch.dict(os.environ, inherited), patch.multiple(Node, **skipped):
        ray.init(
            "local",
            include_dashboard=False,
            resources={"TPU": 0},  # Ray would look up a detected TPU at a metadata address.
            _system_config={"enable_metrics_collection": False},
            **_QUIET,
        )


def _join(address: str) -> None:
    try:
        if address != "auto":  # Ray itself would go on trying for many minutes.
            place = urlsplit(f"//{address}")
            if place.port is None:
                raise ValueError("It has no port.")
            socket.create_connection((place.hostname, place.port), _SECONDS_TO_ANSWER).close()
        ray.init(address, **_QUIET)
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        raise UserError(
            f"Cannot join the Ray cluster at {address}. Run this on one of its nodes, with the "
            f"HOST:PORT that `ray start` printed. ({reason})"
        ) from error


def worker_resources(
    nodes: Sequence[Mapping[str, float]], count: int | None
) -> list[dict[str, float]]:
    """Return what each worker asks Ray for. By default each GPU, or else each node, gets one."""
    usable = [node for node in nodes if node.get("CPU")]
    if not usable:
        raise UserError("The Ray cluster has no node with a CPU to give. Add one.")
    if gpus := int(sum(node.get("GPU", 0) for node in usable)):
        devices, cores = gpus, min(node["CPU"] / node["GPU"] for node in usable if node.get("GPU"))
    else:
        devices, cores = len(usable), min(node["CPU"] for node in usable)
    per_device = math.ceil((count or devices) / devices)
    share = {
        "num_cpus": _round_down(cores / per_device),
        "num_gpus": gpus and _round_down(1 / per_device),
    }
    return [share] * (count or devices)


def _round_down(amount: float) -> float:
    """Round down to an amount that Ray accepts: a whole number, or a fraction below one."""
    return math.floor(amount) or math.floor(1000 * amount) / 1000
