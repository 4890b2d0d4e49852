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
    """To the cluster, or to a new local instance. A caller's own connection is used as it is."""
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
    """Ray prints its own, as of a worker's death, on standard output, which is for results."""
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
            resources={"TPU": 0},  # a TPU that Ray detects is looked up at a metadata address
            _system_config={"enable_metrics_collection": False},
            **_QUIET,
        )


def _join(address: str) -> None:
    try:
        if address != "auto":  # Ray itself would go on trying for many minutes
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


def shares(nodes: Sequence[Mapping[str, float]], count: int | None) -> list[dict[str, float]]:
    """What each worker asks for. By default there is one for each GPU, or else for each node."""
    usable = [node for node in nodes if node.get("CPU")]
    if not usable:
        raise UserError("The Ray cluster has no node with a CPU to give. Add one.")
    if gpus := int(sum(node.get("GPU", 0) for node in usable)):
        places, cores = gpus, min(node["CPU"] / node["GPU"] for node in usable if node.get("GPU"))
    else:
        places, cores = len(usable), min(node["CPU"] for node in usable)
    crowd = math.ceil((count or places) / places)
    share = {"num_cpus": _round_down(cores / crowd), "num_gpus": gpus and _round_down(1 / crowd)}
    return [share] * (count or places)


def _round_down(amount: float) -> float:
    """Ray takes a whole number, or a fraction of one."""
    return math.floor(amount) or math.floor(1000 * amount) / 1000
