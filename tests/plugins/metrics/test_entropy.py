"""`exp-entropy` reuses what sampling found, unless another model is the evaluator."""

import pytest

import tiny
from daemon_eval import Text

PROMPT, TEXT = "the old ship", " was built near the river"


def test_entropy_uses_the_log_probability_kept_while_sampling(tiny_folder):
    texts = [Text(PROMPT, TEXT, token_ids=[1, 2, 3, 4], logprob=-6.0), Text(PROMPT, "")]
    context = tiny.context(tiny_folder)
    assert tiny.scores("exp-entropy", texts, context) == [1.5, None]
    assert "runner" not in vars(context.backend)


def test_another_evaluator_reads_the_text_with_its_own_tokenizer(tiny_folder, tmp_path):
    tokenizer = tiny.tokenizer(sentencepiece=True, bos=True)
    module = tiny.model("llama", vocab_size=len(tokenizer))
    module.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    context_ids = tokenizer.encode(PROMPT)
    ids = tokenizer.encode(PROMPT + TEXT)[len(context_ids) :]
    expected = -tiny.total(tiny.plain_logprobs(module, context_ids, ids), ids) / len(ids)
    sampled = Text(PROMPT, TEXT, token_ids=[1], logprob=-99.0)
    got = tiny.scores(f"exp-entropy:model={tmp_path}", [sampled], tiny.context(tiny_folder))
    assert got == pytest.approx([expected], abs=1e-4)
