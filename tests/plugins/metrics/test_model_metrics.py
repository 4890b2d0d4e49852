import shutil

import pytest
import torch
from transformers import AutoModel, AutoTokenizer

import tiny
from daemon_eval import Text

PROMPT, TEXT = "the old ship", " was built near the river"


def score(spec, texts, context):
    return context.metric(spec).checked_scores(texts, context)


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
    got = score(f"coherence:model={folder}", texts, tiny.context())
    assert got[0] == pytest.approx(float(torch.cosine_similarity(one, other, 0)), abs=1e-4)
    assert got[2] is None


def test_coherence_reads_past_the_encoders_window(encoder_folder):
    start = tiny.documents(1, 40)[0]
    texts = [Text(PROMPT, start + ending * 30) for ending in (" ship", " winter")]
    one, other = score(f"coherence:model={encoder_folder}", texts, tiny.context())
    assert abs(one - other) > 1e-3


@pytest.mark.real
def test_the_default_encoder_prefers_the_same_topic():
    prompt = "The fishing fleet left the harbour at dawn"
    texts = [Text(prompt, " and the boats came back with cod."), Text(prompt, " and taxes rose.")]
    related, unrelated = score("coherence", texts, tiny.context())
    assert related > unrelated + 0.2


def test_entropy_uses_the_log_probability_kept_while_sampling(tiny_folder):
    texts = [Text(PROMPT, TEXT, token_ids=[1, 2, 3, 4], logprob=-6.0), Text(PROMPT, "")]
    context = tiny.context(tiny_folder)
    assert score("exp-entropy", texts, context) == [1.5, None]
    assert "network" not in vars(context.backend)


def test_another_evaluator_reads_the_text_with_its_own_tokenizer(tiny_folder, tmp_path):
    tokenizer = tiny.tokenizer(sentencepiece=True, bos=True)
    module = tiny.model("llama", vocab_size=len(tokenizer))
    module.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    context_ids = tokenizer.encode(PROMPT)
    ids = tokenizer.encode(PROMPT + TEXT)[len(context_ids) :]
    expected = -tiny.total(tiny.plain_logprobs(module, context_ids, ids), ids) / len(ids)
    sampled = Text(PROMPT, TEXT, token_ids=[1], logprob=-99.0)
    got = score(f"exp-entropy:model={tmp_path}", [sampled], tiny.context(tiny_folder))
    assert got == pytest.approx([expected], abs=1e-4)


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
        score("coherence", list(map(Text, map(frame.format, questions), answers)), context)
        for answers in (right, wrong)
    )
    assert max(off_topic) < 0.15
    # An instruction takes up part of the embedding, which lowers every cosine.
    assert min(on_topic) > (0.4 if frame == "{}" else max(off_topic))
