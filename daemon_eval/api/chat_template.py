"""Applying a model's chat template, so that it gives the same text on any day."""

import inspect
import re
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from daemon_eval.util.errors import UserError

# Thinking is off, since references hold no reasoning. A template without the variable ignores it.
DEFAULT_OPTIONS = {"enable_thinking": False}
_TODAY = datetime(2026, 1, 1, tzinfo=UTC)
_CLOCK = re.compile(r"""strftime_now\(\s*(['"])(.*?)\1\s*\)""")


def render(
    tokenizer: Any, turns: Sequence[Mapping[str, str]], options: Mapping[str, Any], **flags: bool
) -> str:
    """Apply a Hugging Face tokenizer's chat template. `flags` go to `apply_chat_template`."""
    from jinja2 import TemplateError

    # The date goes into the source, since transformers lets no function in as a variable.
    source = _CLOCK.sub(lambda call: repr(_TODAY.strftime(call[2])), tokenizer.get_chat_template())
    arguments = {**DEFAULT_OPTIONS, **options, **flags}
    try:
        return str(
            tokenizer.apply_chat_template(turns, chat_template=source, tokenize=False, **arguments)
        )
    except TemplateError as error:
        raise UserError(f"The model's chat template refuses this prompt: {error}") from error


def check_template_options(tokenizer: Any, names: Collection[str]) -> None:
    """Refuse an option that the template does not use, since it would silently do nothing."""
    used = set(re.findall(r"\w+", tokenizer.get_chat_template()))
    ours = {"messages", *inspect.signature(tokenizer.apply_chat_template).parameters}
    for name in names:
        if name not in used - ours:
            raise UserError(
                f"The model's chat template has no option {name!r}. Check its spelling on the "
                "model's card, or leave out that --template-option."
            )
