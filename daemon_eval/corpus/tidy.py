"""The same text, whatever system saved it."""

import unicodedata

from daemon_eval.errors import UserError, excerpt


def tidy(text: str) -> str:
    """With `\\n` for every line ending, and accents composed."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return unicodedata.normalize("NFC", text)


def check_characters(text: str, where: str) -> None:
    """JSON can spell half a character, which no tokenizer takes."""
    if text.isascii():
        return
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise UserError(
            f"{where}: the text {excerpt(text)} holds half a character, {text[error.start]!r}, as "
            "when an emoji is cut in two. Mend or remove that row."
        ) from error
