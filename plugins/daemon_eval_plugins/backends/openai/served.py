"""One model on a server. It is sent token ids, so it reads just what a local model would."""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePosixPath

from daemon_eval import Continuation, Model, Prompt, Request, excerpt
from daemon_eval_plugins.backends.openai.body import body_of
from daemon_eval_plugins.backends.openai.connection import Connection
from daemon_eval_plugins.backends.openai.replies import Card, Completion, Logprobs

_SEEDS = 2**31  # llama.cpp's have 32 bits, and the last one means none


class ServedModel:
    def __init__(self, connection: Connection, model: Model, served_as: str | None) -> None:
        self.connection, self.model = connection, model
        self.card = self._find(connection.models(), served_as)

    def sample(
        self, prompts: Sequence[Prompt], prompt_ids: Sequence[Sequence[int]], request: Request
    ) -> list[list[Continuation]]:
        body = body_of(request, self.model)
        replies = iter(
            self._complete(
                body | {"prompt": ids, "seed": request.stream(prompt, candidate) % _SEEDS}
                for prompt, ids in zip(prompts, prompt_ids, strict=True)
                for candidate in range(request.count)
            )
        )
        return [
            [self._whole(next(replies), prompt, len(ids), request) for _ in range(request.count)]
            for prompt, ids in zip(prompts, prompt_ids, strict=True)
        ]

    def echo(self, sequences: Sequence[Sequence[int]]) -> list[Logprobs | None]:
        """Of each token and one more, or None where some are missing.

        The temperature is 1 and nothing is truncated or biased, so it doesn't matter whether the
        server takes its log-probabilities before those steps or after.
        """
        body = body_of(Request(1), self.model) | {"echo": True, "logprobs": 1, "seed": 0}
        replies = self._complete(body | {"prompt": ids} for ids in sequences)
        found = (reply.choices[0].logprobs for reply in replies)
        return [
            each if each and _covers(each, len(ids)) else None
            for each, ids in zip(found, sequences, strict=True)
        ]

    def score(self, pairs: Sequence[tuple[list[int], list[int]]]) -> list[float]:
        """The log-probability of each pair's second part after its first."""
        totals = []
        for (start, _), echoed in zip(pairs, self.echo([a + b for a, b in pairs]), strict=True):
            if echoed is None:
                raise self.connection.error(
                    "left out a text's log-probabilities. Name a local model with --evaluator."
                )
            totals.append(math.fsum(filter(None, echoed.token_logprobs[len(start) : -1])))
        return totals

    def _complete(self, bodies: Iterable[Mapping[str, object]]) -> list[Completion]:
        return self.connection.complete([{"model": self.card.id, **body} for body in bodies])

    def _find(self, cards: Sequence[Card], served_as: str | None) -> Card:
        """Not just the only one there is, or its texts would be put down to another model."""
        name = self.model.name
        found = [card for card in cards if card.id == (served_as or name)]
        if served_as is None:
            found += [c for c in cards if _stem(name) in (_stem(c.id), _stem(c.root or c.id))]
        if not found:
            raise self.connection.error(
                f"serves {self.connection.quote(', '.join(card.id for card in cards))}, not "
                f"{served_as or name!r}. Give --model the served model's Hugging Face id or "
                "folder, and if the server's name for it differs, add served-as=NAME to --backend."
            )
        return found[0]

    def _whole(
        self, reply: Completion, prompt: Prompt, sent: int, request: Request
    ) -> Continuation:
        """A text that was cut short would pass for a less repetitive one."""
        (choice,), usage, wanted = reply.choices, reply.usage, request.max_new_tokens
        if usage.prompt_tokens != sent:
            raise self.connection.error(
                f"read {usage.prompt_tokens} tokens for the {sent} of the prompt "
                f"{excerpt(prompt.text)}. It must take a list of token ids as it is."
            )
        ended = choice.finish_reason == "stop" and (request.stop_at_eos or request.stops)
        if not ended and usage.completion_tokens != wanted:
            raise self.connection.error(
                f"wrote {usage.completion_tokens} tokens of {wanted} after {excerpt(prompt.text)}, "
                f"and gave the reason {self.connection.quote(choice.finish_reason)}. Check its "
                "limits on the context and on a reply's length."
            )
        text = self._without_eos(choice.text) if ended else choice.text
        return Continuation(request.before_stop(text), generated_tokens=usage.completion_tokens)

    def _without_eos(self, text: str) -> str:
        """SGLang leaves it in the text if its id is 0, and llama.cpp does under `--special`."""
        ends = (self.model.tokenizer.decode([token]) for token in self.model.eos_ids)
        return next((text.removesuffix(end) for end in ends if end and text.endswith(end)), text)


def _stem(name: str) -> str:
    return PurePosixPath(name).name.lower().removesuffix(".gguf")


def _covers(logprobs: Logprobs, tokens: int) -> bool:
    """The first token follows nothing, and so has no value."""
    values = logprobs.token_logprobs
    return len(values) == tokens + 1 and all(x is not None and math.isfinite(x) for x in values[1:])
