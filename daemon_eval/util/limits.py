"""Limits far above real use, so that a mistake or a hostile file is refused at once."""

from pathlib import Path

from daemon_eval.util.errors import UserError, excerpt

LONGEST_ROW = 100_000_000  # characters
LONGEST_PROMPT = 4_000_000  # characters
DEEPEST_JSON = 200
DEEPEST_SPEC = 32
# Text packs about 3 to 1, rows that all but repeat about 200 to 1, and nothing past 1,032 to 1.
MOST_EXPANSION = 500
FREE_EXPANSION = 16_000_000  # bytes that any file may unpack to
MOST_TOKENS_PER_PROMPT = 2_000_000
LARGEST_COUNT = 10_000_000
NO_LIMIT = LARGEST_COUNT  # the token limit of texts that were given, and are read whole
MOST_SEEDS = 1_000


def row_too_long(where: str) -> UserError:
    return UserError(
        f"{where} is over the limit of {LONGEST_ROW:,} characters for a row. Divide its text "
        "or, if it is many rows, write each on a line of its own."
    )


def check_expansion(path: Path, packed: int, unpacked: int) -> None:
    """Refuse a compressed file that has grown more than text can. The sizes are in bytes."""
    if unpacked > FREE_EXPANSION + MOST_EXPANSION * packed:
        raise UserError(
            f"{path} unpacks to over {MOST_EXPANSION} times its size, which is the limit. "
            "If it really holds your text, unpack it first, or save it as CSV."
        )


def check_prompt(prompt: str) -> None:
    """Before it is tokenised, which takes a hundred times its size in memory."""
    if len(prompt) > LONGEST_PROMPT:
        raise UserError(
            f"The prompt {excerpt(prompt)} is over the limit of {LONGEST_PROMPT:,} characters. "
            "Shorten it, or remove its row."
        )


def check_text(text: str) -> None:
    """A text that is scored whole has a prompt's limit, for the same reason."""
    if len(text) > LONGEST_PROMPT:
        raise UserError(
            f"The text {excerpt(text)} is over the limit of {LONGEST_PROMPT:,} characters. "
            "Give --max-new-tokens to score only the start of each text, or remove its row."
        )


def check_width(decoder: str, width: int, tokens: int) -> None:
    """A prompt's candidates or beams are all held at once."""
    if width * tokens > MOST_TOKENS_PER_PROMPT:
        raise UserError(
            f"{decoder} asks for {width:,} × {tokens:,} tokens for each prompt, and the limit is "
            f"{MOST_TOKENS_PER_PROMPT:,}. Lower its candidates or beams, or --max-new-tokens."
        )
