"""The error that users are meant to see."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """Bad input or a faulty plugin. The message names the cause and the remedy."""


def unknown(what: str, name: str, choices: Iterable[str]) -> UserError:
    """An error for a name that is not among `choices`, with the nearest one suggested."""
    known = sorted(choices)
    nearest = difflib.get_close_matches(name, known, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return UserError(f"Unknown {what} {name!r}.{hint} Choices: {', '.join(known) or 'none'}.")


def excerpt(text: str, limit: int = 80) -> str:
    """The start of a text, quoted, for a message."""
    return repr(text if len(text) <= limit else text[:limit] + "…")
