"""The error that users are meant to see, and the wording that messages share."""

import difflib
from collections.abc import Iterable, Sequence


class UserError(Exception):
    """An error in the user's input or in a plugin, which is shown without a traceback.

    Its message should name the cause and the remedy.
    """


def unknown(what: str, name: str, choices: Iterable[str]) -> UserError:
    """Return the error for a name that is not among `choices`, which suggests the nearest one."""
    known = sorted(choices)
    nearest = difflib.get_close_matches(name, known, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return UserError(f"Unknown {what} {name!r}.{hint} Choices: {', '.join(known) or 'none'}.")


def excerpt(text: str, limit: int = 80) -> str:
    """Return the start of a text in quotes, for use in a message.

    Args:
        text: The text to quote.
        limit: The greatest number of characters to keep.
    """
    return repr(text if len(text) <= limit else text[:limit] + "…")


def listed(items: Sequence[str], most: int | None = None) -> str:
    """Join items as a sentence does. If they far exceed `most`, the rest are only counted."""
    if most and len(items) > most + 1:
        items = [*items[:most], f"{len(items) - most} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
