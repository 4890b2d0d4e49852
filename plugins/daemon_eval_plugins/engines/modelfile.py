"""Writing an Ollama Modelfile, whose syntax has quotes but no way to escape a character."""

import re
from collections.abc import Mapping

from daemon_eval import UserError, excerpt

_PLAIN = re.compile(r"[\w./:@+-]+")
_CLOSING_QUOTES = re.compile(r'"""\s*[\r\n]')


def modelfile(model: str, options: Mapping[str, object], system: str | None) -> str:
    """Return the file that adds these options, and any system prompt, to a model."""
    lines = [f"FROM {_quoted(model, 'the model')}"]
    for name, value in options.items():
        for each in value if isinstance(value, list) else [value]:
            lines.append(f"PARAMETER {name} {_quoted(str(each), name)}")
    if system is not None:
        lines.append(f"SYSTEM {_quoted(system, 'the system prompt')}")
    return "\n".join(lines) + "\n"


def _quoted(text: str, what: str) -> str:
    """Return a text as a value that Ollama reads back unchanged, or refuse it."""
    if dropped := [c for c in text if not (c.isprintable() or c in "\t\r\n")]:
        problem = f"Ollama would drop its character U+{ord(dropped[0]):04X}"
    elif _CLOSING_QUOTES.search(text):
        problem = 'a line ends in """, so Ollama would read the rest as commands'
    else:
        return text if _PLAIN.fullmatch(text) else f'"""{text}"""'
    raise UserError(f"A Modelfile cannot hold {what} {excerpt(text)}: {problem}. Take that out.")
