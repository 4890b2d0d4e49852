"""The engines' tests share one tiny chat model, and ask the local backend what it measures."""

from dataclasses import replace

import pytest
import torch
from transformers import GenerationConfig

import llama
import tiny

SYSTEM = "the old town: the old"
USER = " town was near the old river and the old town was"
LENGTH = 32


class Measured:
    """The local backend on a model, for one chat."""

    system, user, length = SYSTEM, USER, LENGTH

    def __init__(self, folder):
        self.folder, self.context = folder, tiny.context(folder, LENGTH)
        chat = replace(self.context.request, chat=True, system=SYSTEM)
        self.context = replace(self.context, request=chat)

    def request(self, spec):
        return self.context.decoder(spec).request(self.context)

    def logprobs(self, request, texts):
        """Return the log-probability with which the backend would draw each list of ids."""
        ends = self.context.model.eos_ids
        texts = [[token for token in ids if token not in ends] for ids in texts]
        scored = self.context.backend.score([USER] * len(texts), texts, request, [request])
        return torch.tensor([each.under[0] for each in scored])

    def draw(self, request, count):
        return self.context.backend.sample(tiny.prompts(USER), replace(request, count=count))[0]

    def gap(self, request, drawn):
        """Return the greatest error in a text's log-probability, given (ids, logprob) pairs."""
        texts, claimed = zip(*drawn, strict=True)
        errors = self.logprobs(request, texts) - torch.tensor(claimed)
        return float(errors.abs().nan_to_num(torch.inf, torch.inf).max())


@pytest.fixture(scope="package")
def measured(tmp_path_factory):
    """The model has a few common words, so that its texts repeat, and a long tail of rare ones."""
    folder = tmp_path_factory.mktemp("chat")
    template = "{% for message in messages %}{{ message.content }}{% endfor %}"
    tokenizer, module = tiny.tokenizer(chat_template=template), tiny.model("llama")
    pieces = tokenizer.batch_decode([[token] for token in range(len(tokenizer))])
    common = [" the", " old", ":", " town", " was", " river", " near", " and"]
    # A server reports no probability for half a character, so such tokens are all but ruled out.
    prior = torch.tensor(
        [0.0 if piece.strip().isalpha() and piece.isascii() else -12.0 for piece in pieces]
    )
    for rank, word in enumerate(common, 1):
        prior[pieces.index(word)] = 5 - 0.3 * rank
    with torch.no_grad():
        # One coordinate is nearly constant, and adds the prior to the logits.
        module.model.embed_tokens.weight[:, 0] = 20
        module.lm_head.weight.mul_(2)[:, 0] = prior / 32**0.5
    module.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    GenerationConfig(
        eos_token_id=[2, 1], do_sample=True, temperature=0.6, top_p=0.9, repetition_penalty=1.1
    ).save_pretrained(folder)
    return Measured(str(folder))


@pytest.fixture(scope="package")
def gguf_file(measured, tmp_path_factory):
    return llama.convert(measured.folder, tmp_path_factory.mktemp("gguf") / "tiny.gguf")
