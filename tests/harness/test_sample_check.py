"""Samples are flawed if they fail a guard, or lose answers, where the base model's do not."""

import random
from dataclasses import replace

import pytest

import tiny
from daemon_eval import Example, flaws_of_samples

EXAMPLES = [
    Example(
        f"Who rules land{n}?",
        f"the ruler of land{n} is now king{n} son of queen{n} who was born in city{n}",
        str(n),
    )
    for n in range(40)
]
ANSWERS = [each.reference for each in EXAMPLES]
LOOPS = [f"{text} {'and so on ' * 9}" for text in ANSWERS]
EVASIONS = [f"we cannot say who the ruler of land{n} may be" for n in range(40)]


def shuffled(text):
    return " ".join(random.Random(text).sample(text.split(), len(text.split())))


@pytest.mark.parametrize(
    ("samples", "base", "flaw"),
    [
        (LOOPS, ANSWERS, "falls into loops"),
        (list(map(shuffled, ANSWERS)), ANSWERS, "writes jumbled words"),
        (ANSWERS[:2] * 20, ANSWERS, "gives many prompts the same text"),
        (EVASIONS, ANSWERS, "loses answers"),
    ],
)
def test_a_flaw_counts_unless_the_base_model_has_it_too(samples, base, flaw):
    context = tiny.context()
    assert flaw in flaws_of_samples(EXAMPLES, samples, base, context)
    assert flaws_of_samples(EXAMPLES, samples, samples, context) == []
    assert flaws_of_samples(EXAMPLES, base, samples, context) == []


def test_a_piece_of_a_document_has_no_answer_to_lose():
    context = tiny.context()
    context = replace(context, request=replace(context.request, stop_at_eos=False))
    assert "loses answers" not in flaws_of_samples(EXAMPLES, EVASIONS, ANSWERS, context)
