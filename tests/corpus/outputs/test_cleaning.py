"""What `score` takes for a system's answer, and how much of it it reads."""

import pytest

import daemon_eval
import tiny
from daemon_eval import UserError

PROMPTS = tiny.documents(16, 8)


def texts(words, seed, end="."):
    return [f" {text}{end}" for text in tiny.documents(16, words, seed)]


HUMAN, OWN = texts(40, 1), texts(30, 2)


@pytest.fixture
def score(tiny_folder):
    def scored(rows, human=HUMAN, prompts=PROMPTS, **given):
        settings = {"model": tiny_folder, "metrics": ["diversity", "length"], **given}
        return daemon_eval.score(rows, prompts, human, **settings)

    return scored


def read(results):
    return [text["text"] for text in results.texts if text["row"] == "texts"]


def test_a_late_loop_loses(score):
    human = texts(600, 1)
    rows = {"loop": [text[:1500] + " on and on" * 100 for text in human], "fair": texts(600, 2)}
    results = score(rows, human)
    assert results["fair"].standings["diversity"] == "best"
    assert results["fair"].metrics["length"].value == 600


def test_stubs_do_not_shorten_the_references_and_are_not_ranked(score):
    results = score({"five": texts(5, 2, ""), "eight": texts(8, 3, "")})
    assert [row.metrics["length"].value for row in results.rows] == [40, 5, 8]
    assert not any(row.standings for row in results.rows)


@pytest.mark.filterwarnings("ignore:cut-off needs")
@pytest.mark.parametrize("scatter", [0, 1], ids=["in these tokens", "in another model's"])
def test_references_are_cut_to_a_limit_that_the_texts_ran_into(score, scatter):
    own = [f" {tiny.documents(1, 32 + scatter * (n % 9 - 4), n)[0]}" for n in range(48)]
    results = score(own, texts(200, 1) * 3, PROMPTS * 3, metrics=["length", "cut-off"])
    assert read(results) == own
    assert results["reference"].mean_length == pytest.approx(32, abs=1)
    assert results["reference"].metrics["length"].value == 200
    assert "not ranked" not in repr(results)
    assert results["texts"].metrics["cut-off"].value == (None if scatter else 100)


def test_one_systems_limit_is_not_held_against_a_system_that_writes_on(score):
    results = score({"cut": texts(20, 2, ""), "whole": texts(40, 3)})
    assert [text["text"] for text in results.texts[:16]] == HUMAN


@pytest.mark.parametrize(
    "form",
    [
        "<think>\nFirst this, then that.\n</think>\n\n{}",
        "First this, then that.</think>{}",
        "analysisFirst this, then that.assistantfinal{}",
        "<|channel|>analysis<|message|>So.<|end|><|start|>assistant<|channel|>final<|message|>{}",
    ],
)
def test_the_answer_is_scored_and_unfinished_reasoning_is_empty(score, form):
    results = score([form[:26][:-4], *(form.format(text.strip()) for text in OWN[1:])])
    assert read(results) == ["", *OWN[1:]]
    assert results["texts"].empty == 1 and "1 texts never finish" in repr(results)


@pytest.mark.parametrize("token", ["<|endoftext|>", "</s>", "<pad>", "\n<|im_end|>", "<|eot_id|>"])
def test_padding_is_left_out(score, token):
    assert (
        read(score([token * n + text + token.strip() + token * 50 for n, text in enumerate(OWN)]))
        == OWN
    )


@pytest.mark.parametrize(
    "echo",
    [
        "<s>{}",
        "<s> {}",
        "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n",
        "system\nBe brief.\nuser\n{}\nassistant\n",
        "[INST] {} [/INST]",
        "Below is a task.\n### Instruction:\n{0}\n### Input:\nOn {0}\n### Response:\n",
        "Q: {}\nA:",
    ],
)
def test_a_prompt_is_left_out_with_what_frames_it(score, echo):
    assert read(score([echo.format(p) + t for p, t in zip(PROMPTS, OWN, strict=True)])) == OWN


@pytest.mark.parametrize(
    "altered", ["the old, old ship was built", "the old , old  ship was built"]
)
@pytest.mark.parametrize("prompt", ["the old , old ship was built", "the old ☃ old ship was built"])
def test_a_prompt_that_a_tokenizer_altered_is_left_out(score, prompt, altered):
    own = [p + text for p, text in zip([altered, *PROMPTS[1:]], OWN, strict=True)]
    assert read(score(own, prompts=[prompt, *PROMPTS[1:]])) == OWN


def test_it_asks_where_only_some_texts_start_with_their_prompt(score):
    def echoing(count):
        return [p * (n < count) + t for n, (p, t) in enumerate(zip(PROMPTS, OWN, strict=True))]

    assert read(score(echoing(3))) == echoing(3)
    with pytest.raises(UserError, match=r"11 of 16 .* --echo"):
        score(echoing(11))
    assert read(score(echoing(11), echo=True)) == OWN
    assert read(score(echoing(11), echo=False))[0].lstrip() == echoing(11)[0]


@pytest.mark.parametrize("frame", ["<|User|>{}<|Assistant|><think>\n", "Q: {}\nA: <think>"])
def test_reasoning_that_an_echoed_template_opens_is_no_answer(score, frame):
    own = [frame.format(p) + t for p, t in zip(PROMPTS, OWN, strict=True)]
    assert read(score(own)) == [""] * 16


def test_it_asks_where_the_prompt_follows_something_else(score):
    own = [human + p + t for human, p, t in zip(HUMAN, PROMPTS, OWN, strict=True)]
    with pytest.raises(UserError, match="16 of 16 texts hold their prompt"):
        score(own)
    assert read(score(own, echo=True)) == OWN
    with pytest.raises(UserError, match="only 0 of 16"):
        score(OWN, echo=True)


def test_an_edit_of_the_prompt_is_no_echo(score):
    prompts = [text.strip() for text in OWN]
    edited = [
        p.replace(" ", "  ", 1) if n < 6 else f"{p[:9]}x{p[10:]}" for n, p in enumerate(prompts)
    ]
    assert [text.strip() for text in read(score(edited, prompts=prompts))] == edited


def test_files_that_were_scored_apart_can_share_a_table(score, tmp_path):
    folders = [tmp_path / "short", tmp_path / "long"]
    for folder, words in zip(folders, (30, 300), strict=True):
        score({folder.name: texts(words, 2)}, out=folder)
    assert len(daemon_eval.score_files(folders).rows) == 3


def test_one_text_for_every_prompt_is_never_best(score):
    results = score({"same": [HUMAN[0]] * 16, "loop": [text[:20] * 8 for text in OWN]})
    assert not results["same"].standings and "only 1 different text" in repr(results)


def test_texts_may_be_as_alike_as_the_references(score):
    labels = [" It is true.", " It is false."] * 8
    assert "not ranked" not in repr(score(labels[::-1], labels))
