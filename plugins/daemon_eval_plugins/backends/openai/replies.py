"""The parts of a server's replies that are used."""

from typing import Annotated

from annotated_types import Len
from pydantic import BaseModel


class Meta(BaseModel):
    n_ctx: int | None = None
    n_params: int | None = None
    size: int | None = None  # in bytes, so it tells quantisations apart


class Card(BaseModel):
    id: str
    # From vLLM and SGLang.
    root: str | None = None
    max_model_len: int | None = None
    # From llama.cpp.
    meta: Meta = Meta()


class Listing(BaseModel):
    data: list[Card]


class Logprobs(BaseModel):
    token_logprobs: list[float | None] = []
    top_logprobs: list[dict[str, float] | None] | None = None


class Choice(BaseModel):
    text: str
    finish_reason: str | None = None
    logprobs: Logprobs | None = None


class Usage(BaseModel):
    prompt_tokens: int
    completion_tokens: int


class Completion(BaseModel):
    choices: Annotated[list[Choice], Len(1, 1)]
    usage: Usage
