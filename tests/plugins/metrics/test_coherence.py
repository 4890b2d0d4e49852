"""Coherence embeds a text as its encoder was trained to, in any language."""

import shutil

import pytest
import torch
from transformers import AutoModel, AutoTokenizer

import tiny
from daemon_eval import Model, Text

PROMPT, TEXT = "the old ship", " was built near the river"


@pytest.mark.parametrize(
    ("name", "pool"),
    [
        ("plain", lambda output: output.last_hidden_state[0].mean(0)),
        ("sup-simcse-bert", lambda output: output.pooler_output[0]),
        ("unsup-simcse-bert", lambda output: output.last_hidden_state[0, 0]),
    ],
    ids=["mean", "pooler", "cls"],
)
@torch.no_grad()
def test_coherence_pools_as_the_encoder_was_trained(encoder_folder, tmp_path, name, pool):
    folder = shutil.copytree(encoder_folder, tmp_path / name)
    model, tokenizer = AutoModel.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    one, other = (pool(model(**tokenizer(t.strip(), return_tensors="pt"))) for t in (PROMPT, TEXT))
    texts = [Text(PROMPT, TEXT), Text(PROMPT, TEXT * 3), Text(PROMPT, " ")]
    got = tiny.scores(f"coherence:model={folder}", texts, tiny.context())
    assert got[0] == pytest.approx(float(torch.cosine_similarity(one, other, 0)), abs=1e-4)
    assert got[2] is None


def test_coherence_reads_past_the_encoders_window(encoder_folder):
    start = tiny.documents(1, 40)[0]
    texts = [Text(PROMPT, start + ending * 30) for ending in (" ship", " winter")]
    one, other = tiny.scores(f"coherence:model={encoder_folder}", texts, tiny.context())
    assert abs(one - other) > 1e-3


@pytest.mark.real
def test_the_default_encoder_prefers_the_same_topic():
    prompt = "The fishing fleet left the harbour at dawn"
    texts = [Text(prompt, " and the boats came back with cod."), Text(prompt, " and taxes rose.")]
    related, unrelated = tiny.scores("coherence", texts, tiny.context())
    assert related > unrelated + 0.2


@pytest.mark.real
@pytest.mark.filterwarnings("ignore:coherence reads")
@pytest.mark.parametrize(
    "frame", ["{}", "Below is a task. Write a response that completes it.\n{}"]
)
def test_answers_to_the_wrong_question_are_not_coherent_for_being_in_one_language(frame):
    questions = ["¿Cómo se prepara una tortilla de patatas?", "Почему зимой замерзает река?"]
    right = ["Se fríen las patatas y se mezclan con huevo.", "Зимой вода превращается в лёд."]
    wrong = ["El banco central subió los tipos de interés.", "Этот роман написал мой сосед."]
    context = tiny.context()
    on_topic, off_topic = (
        tiny.scores(
            "coherence",
            list(map(Text, map(frame.format, questions), answers, strict=True)),
            context,
        )
        for answers in (right, wrong)
    )
    assert max(off_topic) < 0.15
    # An instruction takes up part of the embedding, which lowers every cosine.
    assert min(on_topic) > (0.4 if frame == "{}" else max(off_topic))


@pytest.mark.parametrize(
    ("prompt", "is_fetched"),
    [("Who was Yoshikazu Shirakawa?", True), ("Why is the sky blue?", False)],
)
def test_the_multilingual_encoder_is_fetched_if_a_reply_could_need_it(
    prompt, is_fetched, encoder_folder
):
    context = tiny.context()
    metric = context.metric(f"coherence:other-languages={encoder_folder}")
    metric.download_models([Text(prompt, "That is something which nobody knows.")], context)
    assert (encoder_folder in [model.name for model in context.loaded_of(Model)]) == is_fetched
