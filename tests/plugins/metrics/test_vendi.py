"""The Vendi score counts how many different texts there are, in effect."""

import math

import pytest

import tiny
from daemon_eval import Text

ONE, OTHER = "the old ship was built", "near the river in winter"


def texts(*samples):
    return [Text("", sample) for sample in samples]


def test_vendi_follows_from_the_cosines(encoder_folder):
    context = tiny.context()
    (cosine,) = tiny.scores(f"coherence:model={encoder_folder}", [Text(ONE, OTHER)], context)
    # Two texts give the eigenvalues (1 ± cosine) / 2.
    expected = math.prod(x**-x for x in ((1 + cosine) / 2, (1 - cosine) / 2))
    groups = [[ONE, OTHER], [ONE, " ", OTHER], [ONE, OTHER] * 40, [ONE] * 3, [ONE, ""]]
    found = tiny.scores(f"vendi:model={encoder_folder}", [texts(*g) for g in groups], context)
    assert expected > 1.01
    assert found == pytest.approx([expected, expected, expected, 1, None], abs=1e-4)
    whole = context.metric(f"corpus-vendi:model={encoder_folder}")
    assert whole.score(texts(ONE, OTHER), context) == pytest.approx(expected, abs=1e-4)


def test_vendi_takes_the_runs_encoder(encoder_folder):
    context = tiny.context()
    context.registry.models = {"encoder": encoder_folder}
    assert context.metric("vendi").model == encoder_folder


@pytest.mark.real
def test_texts_in_another_language_do_not_all_seem_alike():
    prompt = "请写一句话。"
    group = [Text(prompt, t) for t in ("我的猫每天都喜欢吃鱼。", "政府宣布明年将提高税率。")]
    with pytest.warns(UserWarning, match="vendi reads texts that are not in English"):
        assert tiny.scores("vendi", [group])[0] > 1.9
