"""Hashing plain data, to name it in caches and random seeds."""

import hashlib
import json


def digest(*parts: object) -> str:
    """Return a hash of 24 hexadecimal digits that is the same in every process.

    Args:
        *parts: Values that JSON can encode. The order of a dict's keys does not matter.
    """
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24]
