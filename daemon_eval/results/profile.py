"""A profile says how a row's texts differ from the human ones."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Profile:
    """How a row's texts differ from the human ones."""
