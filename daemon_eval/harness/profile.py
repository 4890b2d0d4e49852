"""Profiles are worked out from a table's texts."""

from collections.abc import Mapping, Sequence
from typing import Any

from daemon_eval.results.profile import Profile


def profiles(texts: Sequence[Mapping[str, Any]], traits: Sequence[str]) -> dict[str, Profile]:
    """Return each row's profile. `texts` is as in `Results.texts`."""
    return {}
