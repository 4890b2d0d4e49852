"""BERTScore gives the original's figures, on texts of any length."""

import pytest

import daemon_eval
import tiny
from daemon_eval import Text, UserError

PROMPT, TEXT = "the old ship", " was built near the river"


def test_bertscore_reads_past_the_window_and_never_leaks(encoder_folder, small):
    spec, start = f"bertscore:model={encoder_folder}", tiny.documents(1, 40)[0]
    texts = [Text(PROMPT, start + end * 30, start + " ship" * 30) for end in (" ship", " winter")]
    same, other, empty = tiny.scores(spec, [*texts, Text(PROMPT, "", TEXT)])
    assert (same, other < 0.99, empty) == (pytest.approx(1), True, None)
    with pytest.raises(UserError, match="would leak"):
        daemon_eval.run(**small | {"constraints": [spec]})


@pytest.mark.real
def test_bertscore_is_the_original_implementations():
    """The values are bert-score 0.3.13's, with its leading space restored."""
    text = Text(
        "",
        " A chef was found asleep in the city's market.",
        "The cook was discovered sleeping at a market.",
    )
    spec, context = "bertscore:model=FacebookAI/roberta-base,measure=", tiny.context()
    got = [tiny.scores(spec + each, [text], context)[0] for each in ("precision", "recall", "f1")]
    assert got == pytest.approx([0.944878, 0.962189, 0.953455], abs=1e-5)
