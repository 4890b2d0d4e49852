"""A language model can judge each text."""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

from annotated_types import Ge

from daemon_eval import (
    Backend,
    Context,
    Continuation,
    Prompt,
    Register,
    Request,
    Text,
    TextMetric,
    UserError,
    answer_of,
    excerpt,
    hookimpl,
)
from daemon_eval.corpus import open_text
from daemon_eval_plugins.metrics.verdicts import parse_penalty, parse_score

_PREAMBLE = 'Rate a text that follows a prompt.\n\nPrompt: "{prompt}"\n\nText: "{text}"\n\n'
_QUESTIONS = {
    "score": (
        "On a scale of 1 to {scale}, where {scale} is best, what score do you give the text for "
        '{trait}? Begin your answer with "Score:" and the number.'
    ),
    "errors": (
        'List the errors of {trait} in the text, one on each line, as "major: what is wrong" for '
        'an error that confuses or misleads, or "minor: what is wrong" for any other. If there '
        'are none, answer "no errors". Write nothing else.'
    ),
}
_ANSWER_TOKENS = {"score": 16, "errors": 256}


@dataclass
class Judge(TextMetric):
    """A language model's score for the text, or the penalty for the errors that it lists.

    Attributes:
        model: The judge's hub id or folder. By default it is the run's model.
        backend: The SPEC of the backend that runs the judge. By default it is the run's.
        asks: `score` asks for a score from 1 to `scale`. `errors` asks for a list, and gives a
            penalty of 5 for each major error and 1 for each minor one.
        trait: What to judge.
        scale: The best score.
        template: A file with another question, in which `{prompt}`, `{text}`, `{trait}` and
            `{scale}` are filled in.
        max_new_tokens: The longest answer. By default it is 16 for a score, and 256 for errors.
    """

    model: str | None = None
    backend: str | None = None
    asks: Literal["score", "errors"] = "score"
    trait: str = "fluency, coherence and informativeness"
    scale: Annotated[int, Ge(2)] = 5
    template: str | None = None
    max_new_tokens: Annotated[int, Ge(1)] | None = None

    def __post_init__(self) -> None:
        self.direction = "higher" if self.asks == "score" else "lower"  # type: ignore[misc]

    def check(self, context: Context) -> None:
        backend = self._backend(context)
        backend.check(context)
        backend.check_length([self._question(Text("", ""))], self._request(backend))

    def depends_on(self, context: Context) -> Mapping[str, object]:
        return {**self._backend(context).depends_on(context), "wording": self._template_text}

    def signature(self, context: Context) -> dict[str, object]:
        """Add the backend's options and code, which may be the run's and so not in the SPEC."""
        return super().signature(context) | {"backend": self._backend(context).signature(context)}

    def score(self, texts: Sequence[Text], context: Context) -> list[float | None]:
        backend = self._backend(context)
        request = self._request(backend)
        questions = [self._question(t) if t.continuation.strip() else None for t in texts]
        asked = [q for q in dict.fromkeys(questions) if q and self._fits(q, backend, request)]
        with backend.blamed("to judge"):
            drawn = backend.sample([Prompt(q, q) for q in asked], request) if asked else []
        if [len(group) for group in drawn] != [1] * len(asked):
            raise backend.fault("must return 1 continuation for each prompt.")
        tokenizer = backend.tokenizer
        values = []
        for question, (answer,) in zip(asked, drawn, strict=True):
            in_reasoning = bool(tokenizer and tokenizer.opens_reasoning(question, request))
            values.append(self._parse(answer, request, in_reasoning))
        if unread := [a.text for (a,), value in zip(drawn, values, strict=True) if value is None]:
            warnings.warn(
                f"{len(unread)} of the judge's {len(asked)} answers cannot be read, such as "
                f"{excerpt(unread[0])}, so their texts have no value. Try a model that follows "
                "instructions better, or raise the judge's max-new-tokens.",
                stacklevel=1,
            )
        value_of = dict(zip(asked, values, strict=True))
        return [value_of.get(question or "") for question in questions]

    def _question(self, text: Text) -> str:
        fields = {"prompt": text.prompt.strip(), "text": text.continuation.strip()}
        fields |= {"trait": self.trait, "scale": str(self.scale)}
        return re.sub(r"{(\w+)}", lambda match: fields.get(match[1], match[0]), self._template_text)

    @cached_property
    def _template_text(self) -> str:
        if self.template is None:
            return _PREAMBLE + _QUESTIONS[self.asks]
        with open_text(Path(self.template).expanduser()) as file:
            wording = file.read().rstrip()
        if "{text}" not in wording:
            raise UserError(f"{self.template} has no place for the text. Write {{text}} in it.")
        return wording

    def _parse(self, answer: Continuation, request: Request, in_reasoning: bool) -> float | None:
        """Parse the answer alone, since a score that the reasoning weighs up is no verdict."""
        verdict = answer_of(answer.text, in_reasoning) or ""
        if self.asks == "score":
            return parse_score(verdict, self.scale)
        length = len(answer.token_ids or ()) or answer.generated_tokens or 0
        if length < request.max_new_tokens:
            return parse_penalty(verdict)
        # Only the worst texts fill the default length with errors, and to leave those out would
        # flatter their system. A list that was cut for any other reason says too little.
        if self.max_new_tokens is None and verdict == answer.text:
            return parse_penalty(verdict.rpartition("\n")[0]) or None
        return None

    def _fits(self, question: str, backend: Backend, request: Request) -> bool:
        try:
            backend.check_length([question], request)
        except UserError:
            message = (
                f"Some texts are too long for the judge {backend.model.name}, and have no value."
            )
            warnings.warn(message, stacklevel=1)
            return False
        return True

    def _backend(self, context: Context) -> Backend:
        return context.with_model(self.model, self.backend).backend

    def _request(self, backend: Backend) -> Request:
        chat = backend.tokenizer is not None and backend.tokenizer.has_chat_template
        return Request(self.max_new_tokens or _ANSWER_TOKENS[self.asks], temperature=0, chat=chat)


@hookimpl
def register_metrics(register: Register) -> None:
    register("judge", Judge)
