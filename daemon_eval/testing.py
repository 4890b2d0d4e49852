"""Conformance checks for a plugin's own tests. Each raises `AssertionError` at the first fault."""

from daemon_eval.authoring.conformance import (
    check_backend,
    check_decoder,
    check_metric,
    check_reporter,
)

__all__ = ["check_backend", "check_decoder", "check_metric", "check_reporter"]
