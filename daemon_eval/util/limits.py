"""Limits far above real use, so that a mistake or a hostile file is refused at once."""

from pathlib import Path

from daemon_eval.util.errors import UserError, excerpt

# These two are counted in characters.
LONGEST_ROW = 100_000_000
LONGEST_PROMPT = 4_000_000
DEEPEST_JSON = 200
DEEPEST_SPEC = 32
# Text packs about 3 to 1, rows that all but repeat about 200 to 1, and nothing past 1,032 to 1.
MOST_EXPANSION = 500
FREE_EXPANSION = 16_000_000  # Any file may unpack to this many bytes.
MOST_TOKENS_PER_PROMPT = 2_000_000
LARGEST_COUNT = 10_000_000
#: `Context.limit` has this value when given texts are scored whole, with no limit on their length.
NO_LIMIT = LARGEST_COUNT
MOST_SEEDS = 1_000


def row_too_long(where: str) -> UserError:
    """Return the error for a row over `LONGEST_ROW`. `where` names the row."""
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
    """Refuse a huge prompt, since tokenising it would take a hundred times its size in memory."""
    if len(prompt) > LONGEST_PROMPT:
        raise UserError(
            f"The prompt {excerpt(prompt)} is over the limit of {LONGEST_PROMPT:,} characters. "
            "Shorten it, or remove its row."
        )


def check_text(text: str) -> None:
    """Refuse a huge text that is to be scored whole, and so tokenised whole."""
    if len(text) > LONGEST_PROMPT:
        raise UserError(
            f"The text {excerpt(text)} is over the limit of {LONGEST_PROMPT:,} characters. "
            "Give --max-new-tokens to score only the start of each text, or remove its row."
        )


def check_width(decoder: str, width: int, tokens: int) -> None:
    """Refuse more candidates or beams than memory could hold at once for a single prompt."""
    if width * tokens > MOST_TOKENS_PER_PROMPT:
        raise UserError(
            f"{decoder} asks for {width:,} × {tokens:,} tokens for each prompt, and the limit is "
            f"{MOST_TOKENS_PER_PROMPT:,}. Lower its candidates or beams, or --max-new-tokens."
        )
