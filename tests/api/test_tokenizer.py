import math

import pytest

import tiny
from daemon_eval import Request, Tokenizer

TEMPLATE = "{{ bos_token }}{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}reply:"


def test_a_sentencepiece_continuation_keeps_its_space():
    tokenizer = Tokenizer(tiny.tokenizer(sentencepiece=True))
    prompt, text = tokenizer.encode(["good", "morning"])
    assert "good" + tokenizer.decode(text, after=prompt) == "good morning"
    assert tokenizer.encode_pair("good", " morning") == (prompt, text)


@pytest.mark.parametrize(("prompt", "text"), [("the harb", "our"), ("t", "he"), ("", "the")])
def test_a_boundary_inside_a_word_still_gets_a_score(prompt, text):
    (scored,) = tiny.backend(tiny.model()).score([prompt], [text], Request(4))
    assert len(scored.token_ids) >= 1
    assert math.isfinite(scored.logprob) and scored.logprob < 0


@pytest.mark.parametrize("chat", [False, True])
def test_sampling_and_scoring_both_read_exactly_one_bos(chat):
    tokenizer = Tokenizer(tiny.tokenizer(bos=True, chat_template=TEMPLATE))
    sampled = tokenizer.encode_prompt("the ship", Request(1, chat=chat))
    context, text = tokenizer.encode_pair("the ship", " was old", Request(1, chat=chat))
    assert sampled == context
    assert context[0] == 1 and (context + text).count(1) == 1


def test_a_model_without_bos_gets_none():
    assert 1 not in Tokenizer(tiny.shared_tokenizer()).encode_prompt("the ship")


def test_the_system_prompt_goes_through_the_template():
    tokenizer = Tokenizer(tiny.tokenizer(chat_template=TEMPLATE))
    framed = tokenizer.decode(
        tokenizer.encode_prompt("hello", Request(1, chat=True, system="be brief"))
    )
    assert framed == "<s>system: be brief\nuser: hello\nreply:"


def test_cutting_never_splits_a_character():
    tokenizer = Tokenizer(tiny.shared_tokenizer())
    assert [tokenizer.cut("a日本", limit) for limit in (1, 3, 4, 6, 7)] == [
        "a", "a", "a日", "a日", "a日本"
    ]  # fmt: skip
