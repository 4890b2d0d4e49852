"""These classes describe the parts of a server's replies that the backend reads."""

from typing import Annotated

from annotated_types import Len
from pydantic import BaseModel


class ModelMeta(BaseModel):
    n_ctx: int | None = None
    n_params: int | None = None
    size: int | None = None  # This is in bytes, so it tells quantisations apart.


class ModelCard(BaseModel):
    id: str
    owned_by: str | None = None
    # vLLM and SGLang send these two.
    root: str | None = None
    max_model_len: int | None = None
    # llama.cpp sends this.
    meta: ModelMeta = ModelMeta()

    @property
    def context_length(self) -> int | None:
        return self.max_model_len or self.meta.n_ctx


class Listing(BaseModel):
    data: list[ModelCard]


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
