"""The SPEC syntax: `name` or `name:key=value,key=value`.

A value is bare text, quoted text, `(another:spec=1,with=commas)`, or `[a,list]`.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from daemon_eval.util.errors import UserError, excerpt
from daemon_eval.util.limits import DEEPEST_SPEC

_PASSWORD = re.compile(r"://.*[@?]")
_CLOSERS = {"(": ")", "[": "]"}
_PLAIN = re.compile(r"""[^\s,()\[\]'"]+""")


@dataclass(frozen=True)
class Spec:
    """A plugin's name with options, as in `nucleus:p=0.9`. `str(spec)` writes it out again.

    Attributes:
        name: The part before the colon.
        options: The options by name, with `-` for `_`. `parse` gives each value as a string or a
            list, which is converted only when the plugin is built.
    """

    name: str
    options: Mapping[str, object] = field(default_factory=dict)

    @classmethod
    def parse(cls, text: str) -> Spec:
        """Read a SPEC, and raise `UserError` if it is malformed.

        Args:
            text: The SPEC as a user writes it.
        """
        try:
            return cls._parse(text)
        except UserError:
            if not _PASSWORD.search(text):
                raise
        raise UserError(
            "A SPEC is not of the form name:key=value,key=value. It is not shown, since an address "
            "in it seems to hold a password. Take that out."
        )

    @classmethod
    def _parse(cls, text: str) -> Spec:
        name, _, rest = text.partition(":")
        options: dict[str, object] = {}
        for item in _split(rest, text):
            key, equals, value = item.partition("=")
            key = key.strip().replace("_", "-")
            if not key or not equals:
                raise UserError(
                    f"In {text!r}, {item!r} is not key=value. Quote a value that holds a comma, "
                    "and put a nested spec in parentheses."
                )
            if key in options:
                raise UserError(f"In {text!r}, {key!r} is given twice. Keep one.")
            options[key] = _read_value(value.strip(), text)
        return cls(name.strip(), options)

    def without(self, option: str) -> Spec:
        """Return a copy that lacks one option.

        Args:
            option: The option's name. It need not be present.
        """
        return Spec(self.name, {key: value for key, value in self.options.items() if key != option})

    def __str__(self) -> str:
        options = ",".join(f"{key}={write_value(value)}" for key, value in self.options.items())
        return f"{self.name}:{options}" if options else self.name


def write_value(value: object) -> str:
    """Write an option's value as a SPEC spells it, with quotes where they are needed."""
    if isinstance(value, list | tuple):
        return f"[{','.join(map(write_value, value))}]"
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return text if _PLAIN.fullmatch(text) else "'" + text.replace("'", "''") + "'"


def _read_value(value: str, whole: str) -> object:
    ends = value[:1] + value[-1:]
    if ends in ("''", '""'):
        return value[1:-1].replace(ends, ends[0])
    if ends == "()":
        return value[1:-1]
    if ends == "[]":
        return [_read_value(item, whole) for item in _split(value[1:-1], whole)]
    return value


def _split(text: str, whole: str) -> list[str]:
    """Split at the commas that are outside all quotes and brackets."""
    items, start, previous = [], 0, ","
    awaited: list[str] = []
    for position, character in enumerate(text):
        if awaited and character == awaited[-1]:
            awaited.pop()
        elif awaited and awaited[-1] in "'\"":
            pass
        elif character in _CLOSERS:
            awaited.append(_CLOSERS[character])
            if len(awaited) > DEEPEST_SPEC:
                raise UserError(
                    f"{excerpt(whole)} has brackets nested over {DEEPEST_SPEC} deep, which is the "
                    "limit. Quote a value in which they are plain text."
                )
        # A quote opens only at the start of a value, or doubled; elsewhere it is an apostrophe.
        elif character in "'\"" and previous in "=,[" + character:
            awaited.append(character)
        elif character == "," and not awaited:
            items.append(text[start:position].strip())
            start = position + 1
        if not character.isspace():
            previous = character
    if awaited:
        raise UserError(f"In {whole!r}, a closing {awaited[-1]} is missing.")
    return [*items, text[start:].strip()] if text.strip() else []
