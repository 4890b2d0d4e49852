"""A model on a server is sent token ids, so that it reads just what a local model would."""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePosixPath

from daemon_eval import Continuation, Model, Prompt, Request, excerpt
from daemon_eval_plugins.backends.connection import Connection
from daemon_eval_plugins.backends.openai.body import TRANSLATIONS, request_body, unknown_engine_body
from daemon_eval_plugins.backends.openai.replies import Completion, Listing, Logprobs, ModelCard

_SEEDS = 2**31  # llama.cpp's seeds have 32 bits, and the largest means no seed.


def seed_of(request: Request, prompt: Prompt, candidate: int) -> int:
    """Return a candidate's seed, or -1 where a seed would change the distribution."""
    # llama.cpp would give XTC's coin the same random numbers as the draws of tokens.
    return -1 if 0 < request.xtc < 1 else request.stream(prompt, candidate) % _SEEDS


class ServedModel:
    def __init__(self, connection: Connection, model: Model, served_as: str | None) -> None:
        self.connection, self.model = connection, model
        self.card = self._find_card(connection.get("/models", Listing).data, served_as)
        self.translate = TRANSLATIONS.get(self.card.owned_by, unknown_engine_body)

    def body(self, request: Request) -> dict[str, object]:
        return request_body(request, self.model, self.translate)

    def sample(
        self, prompts: Sequence[Prompt], prompt_ids: Sequence[Sequence[int]], request: Request
    ) -> list[list[Continuation]]:
        body = self.body(request)
        replies = iter(
            self._complete(
                body | {"prompt": ids, "seed": seed_of(request, prompt, candidate)}
                for prompt, ids in zip(prompts, prompt_ids, strict=True)
                for candidate in range(request.count)
            )
        )
        return [
            [
                self._continuation(next(replies), prompt, len(ids), request)
                for _ in range(request.count)
            ]
            for prompt, ids in zip(prompts, prompt_ids, strict=True)
        ]

    def echo(self, sequences: Sequence[Sequence[int]]) -> list[Logprobs | None]:
        """Return the log-probabilities of each sequence and one more token, or None if partial.

        The temperature is 1 and nothing is truncated or biased, so it doesn't matter whether the
        server takes its log-probabilities before those steps or after.
        """
        body = self.body(Request(1)) | {"echo": True, "logprobs": 1, "seed": 0}
        replies = self._complete(body | {"prompt": ids} for ids in sequences)
        echoed = (reply.choices[0].logprobs for reply in replies)
        return [
            logprobs if logprobs and _is_complete(logprobs, len(ids)) else None
            for logprobs, ids in zip(echoed, sequences, strict=True)
        ]

    def score(self, pairs: Sequence[tuple[list[int], list[int]]]) -> list[float]:
        """Return the log-probability of each pair's text after its context."""
        totals = []
        for (context, _), echoed in zip(pairs, self.echo([a + b for a, b in pairs]), strict=True):
            if echoed is None:
                raise self.connection.error(
                    "left out a text's log-probabilities. Name a local model with --evaluator."
                )
            totals.append(math.fsum(filter(None, echoed.token_logprobs[len(context) : -1])))
        return totals

    def _complete(self, bodies: Iterable[Mapping[str, object]]) -> list[Completion]:
        named = [{"model": self.card.id, **body} for body in bodies]
        return self.connection.post("/completions", named, Completion)

    def _find_card(self, cards: Sequence[ModelCard], served_as: str | None) -> ModelCard:
        """Match the model by name, even if it is the only one, so that none passes for another."""
        name = self.model.name
        matches = [card for card in cards if card.id == (served_as or name)]
        if served_as is None:
            matches += [c for c in cards if _stem(name) in (_stem(c.id), _stem(c.root or c.id))]
        if not matches:
            raise self.connection.error(
                f"serves {self.connection.quote(', '.join(card.id for card in cards))}, not "
                f"{served_as or name!r}. Give --model the served model's Hugging Face id or "
                "folder, and if the server's name for it differs, add served-as=NAME to --backend."
            )
        return matches[0]

    def _continuation(
        self, reply: Completion, prompt: Prompt, sent: int, request: Request
    ) -> Continuation:
        """Read a reply, and refuse one that was cut short, which would seem less repetitive."""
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
        kept = request.before_stop(text)
        details = {"cut_off": True} if request.stop_at_eos and not ended and kept == text else {}
        return Continuation(kept, generated_tokens=usage.completion_tokens, details=details)

    def _without_eos(self, text: str) -> str:
        """Drop end-of-text, which SGLang shows if its id is 0, and llama.cpp with `--special`."""
        ends = (self.model.tokenizer.decode([token]) for token in self.model.eos_ids)
        return next((text.removesuffix(end) for end in ends if end and text.endswith(end)), text)


def _stem(name: str) -> str:
    return PurePosixPath(name).name.lower().removesuffix(".gguf")


def _is_complete(logprobs: Logprobs, tokens: int) -> bool:
    """Tell whether every token has a value, except the first, which follows nothing."""
    values = logprobs.token_logprobs
    return len(values) == tokens + 1 and all(x is not None and math.isfinite(x) for x in values[1:])
