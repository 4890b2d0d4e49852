"""What is the same for a chat model on any server: drawing replies, and checking what it does."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from daemon_eval import UNFINISHED, Continuation, Prompt, Request, answer_of, excerpt, messages_of
from daemon_eval_plugins.backends.connection import Body, Connection
from daemon_eval_plugins.backends.openai.probes import (
    DRAWS,
    RuleProbes,
    check_rules,
    copies_error,
    vary,
)
from daemon_eval_plugins.backends.openai.served import seed_of

HELLO = "Hello"
_OPEN_PROMPT = "Invent a name for a ship, and say where it sails."
# A confident model needs a higher temperature, and more tokens, before its replies vary.
_TEMPERATURES_AND_LENGTHS = ((1.0, 8), (1.5, 16), (2.0, 48))
_TEMPLATE_TOKENS = 512  # A chat template is taken to add no more than this to a prompt.
_TOKENS_TO_START_REASONING = 64
_AT_THE_LIMIT = ("length", "max_tokens", "model_length")


@dataclass(frozen=True)
class Reply:
    """A reply from any kind of server. `reasoned` is also true if the reasoning is hidden."""

    text: str
    reasoning: str
    reasoned: bool
    finish_reason: str | None
    prompt_tokens: int | None
    tokens: int | None


class ChatModel(ABC):
    """A chat model on a server. A subclass speaks the protocol of one kind of server."""

    template_options: Sequence[str] = ("enable_thinking", "reasoning_effort")
    context_length: int | None = None

    def __init__(self, connection: Connection, name: str, revision: str) -> None:
        self.connection, self.name, self.revision = connection, name, revision
        self._checked_options: list[Mapping[str, Any]] = []

    @abstractmethod
    def body(self, request: Request) -> dict[str, Any]:
        """Spell out every setting, or raise `UserError` to name one that cannot be sent."""

    @abstractmethod
    def send(self, body: Body, chats: Sequence[tuple[list[dict[str, str]], int]]) -> list[Reply]:
        """Return a reply for each pair of messages and a seed."""

    def notes(self) -> list[str]:
        return []

    def sample(self, prompts: Sequence[Prompt], request: Request) -> list[list[Continuation]]:
        replies = iter(self.ask(prompts, request))
        return [
            [self._continuation(next(replies), prompt, request) for _ in range(request.count)]
            for prompt in prompts
        ]

    def ask(self, prompts: Sequence[Prompt], request: Request) -> list[Reply]:
        chats = [
            (messages_of(prompt.text, request), seed_of(request, prompt, candidate))
            for prompt in prompts
            for candidate in range(request.count)
        ]
        # A server's own stops end the turn, and ours would replace them. Ours cut the text later.
        return self.send(self.body(replace(request, stops=())), chats)

    def ask_once(self, prompt: str, request: Request) -> Reply:
        return self.ask([Prompt("probe", prompt)], request)[0]

    def check(self, request: Request) -> None:
        """Raise `UserError` unless the server would do all that the request asks."""
        if request.bias or not request.stop_at_eos:
            raise self.connection.error(
                "is sent no token ids, so it cannot bias a token or hold back the end of a text."
            )
        self._check_template_options(request.template_options)
        check_rules(request, self.connection, self.body, self.ignored_rule)

    def ignored_rule(self, request: Request) -> str | None:
        return self.probes.ignored_rule(request)

    def check_length(self, prompts: Sequence[str], request: Request) -> None:
        """Have the server count the longest prompt, unless it would fit at a token for a byte."""
        if not (limit := self.context_length) or not prompts:
            return
        longest = max(prompts, key=lambda prompt: len(prompt.encode()))
        most = len(f"{request.system or ''}{longest}".encode()) + _TEMPLATE_TOKENS
        if most + request.max_new_tokens > limit:
            counting = Request(1, system=request.system)
            tokens = (longest and self.ask_once(longest, counting).prompt_tokens) or 0
            if tokens + request.max_new_tokens > limit:
                raise self.connection.too_long(limit, longest, tokens, request.max_new_tokens)

    @cached_property
    def probes(self) -> RuleProbes:
        for temperature, length in _TEMPERATURES_AND_LENGTHS:
            varied = Request(length, count=DRAWS, temperature=temperature)
            if vary(self.probe_texts(_OPEN_PROMPT, varied)):
                return RuleProbes(self.probe_texts, _OPEN_PROMPT, varied)
        raise copies_error(self.connection)

    def probe_texts(self, prompt: str, request: Request) -> list[str]:
        replies = self.ask([Prompt("probe", prompt)], request)
        return [reply.reasoning + reply.text for reply in replies]

    def _check_template_options(self, options: Mapping[str, Any]) -> None:
        if options in self._checked_options:
            return
        for name in sorted(options.keys() - set(self.template_options)):
            raise self.connection.error(
                f"might ignore the template option {name!r}. Leave it out. It can be sent "
                f"{' and '.join(self.template_options)}."
            )
        if asked := [name for name, value in options.items() if value not in (False, "none")]:
            request = Request(_TOKENS_TO_START_REASONING, template_options=options)
            reply = self.ask_once(_OPEN_PROMPT, request)
            if not reply.reasoned and answer_of(reply.text) == reply.text:
                raise self.connection.error(
                    f"does not reason when it is given {asked[0]}. Leave out that "
                    "--template-option."
                )
        self._checked_options.append(options)

    def _continuation(self, reply: Reply, prompt: Prompt, request: Request) -> Continuation:
        """Read a reply, and refuse one that the server cut short, which would repeat less."""
        reason, wanted = reply.finish_reason, request.max_new_tokens
        at_limit = reason in _AT_THE_LIMIT
        # A hosted API may leave its reasoning out of the count.
        is_short = at_limit and self.context_length and (reply.tokens or wanted) < wanted
        if is_short or reason in ("abort", "error"):
            raise self.connection.error(
                f"wrote {reply.tokens} tokens of {wanted} after {excerpt(prompt.text)}, and gave "
                f"the reason {reason!r}. Check its limits on the context and on a reply's length."
            )
        if reason == "content_filter":
            warnings.warn(
                "The server's content filter cut a reply, which is scored as it is.", stacklevel=1
            )
        details = {"cut_off": True} if at_limit else {}
        if reply.reasoned and at_limit and not reply.text.strip():
            details[UNFINISHED] = True
        text = reply.text.lstrip() if reply.reasoned else reply.text
        # Reasoning may still be in the text, and a stop is only for the answer.
        if answer_of(text) == text != request.before_stop(text):
            text, details = request.before_stop(text), {}
        return Continuation(text, generated_tokens=reply.tokens, details=details)
