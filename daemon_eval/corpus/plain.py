"""A row's other columns as data that JSON can hold."""

import math
from collections.abc import Mapping
from typing import Any

_DEEPEST = 32


def plain(value: Any, depth: int = _DEEPEST) -> Any:
    """Dates and the like become text. NaN, bytes and what lies too deep become None."""
    if hasattr(value, "tolist"):  # NumPy
        value = value.tolist()
    if not depth or isinstance(value, bytes):
        return None
    if isinstance(value, Mapping):
        return {str(key): plain(item, depth - 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, depth - 1) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)
