"""Very short texts, and scripts without spaces, must not flatter a decoder."""

import random
from dataclasses import dataclass

import pytest

import daemon_eval
import tiny
from daemon_eval import Backend, Continuation, Text, UserError, words
from daemon_eval_plugins.backends.transformers import Transformers

PROMPTS = [f"Prompt {n}" for n in range(60)]
HUMAN = [" " + " ".join(random.Random(n).sample(tiny.WORDS, 16)) for n in range(60)]


@pytest.fixture
def pairs(tiny_folder):
    data = list(zip(PROMPTS, HUMAN, strict=True))
    return {"model": tiny_folder, "data": data, "metrics": ["diversity"], "progress": False}


def test_one_word_is_never_best_and_does_not_stop_another_row_being_so(tiny_folder):
    rows = {
        "word": [" ship"] * 60,
        "fair": [t + t[:20] for t in HUMAN],
        "loop": [t[:4] * 16 + t[-9:] for t in HUMAN],
    }
    settings = {"model": tiny_folder, "metrics": ["diversity"], "progress": False}
    results = daemon_eval.score(rows, PROMPTS, HUMAN, **settings)
    assert results["word"].metrics["diversity"].value == 100
    assert [row.standings for row in results.rows] == [{}, {}, {"diversity": "best"}, {}]
    assert "word is not ranked: 60 of its 60 texts" in " ".join(repr(results).split())


PLUGIN = """
from daemon_eval import hookimpl

def loop(prompts, length=1):
    return [" ship" * length for _ in prompts]

@hookimpl
def register_decoders(register):
    register("loop", loop)
"""


def test_one_word_never_wins_tuning(pairs, tmp_path):
    (tmp_path / "loop.py").write_text(PLUGIN)
    pairs["plugins"] = [tmp_path / "loop.py"]
    results = daemon_eval.run(**pairs, decoders=["loop:length=[1,16],tune=diversity"])
    assert results.rows[1].name == "loop:length=16 (tuned)"
    assert "loop:length=1 is not ranked" in " ".join(repr(results).split())


@dataclass
class Terse(Backend):
    """Repeats itself more than the humans do, unless it stops after a word."""

    def sample(self, prompts, request):
        def drawn(rng):
            return " ship" if rng.random() < 0.3 else " " + " ".join(rng.choices("abcd", k=16))

        return [
            [Continuation(drawn(random.Random(request.stream(p, n)))) for n in range(request.count)]
            for p in prompts
        ]


@pytest.mark.parametrize("humans_do", [False, True])
def test_daemon_picks_one_word_only_where_humans_write_one(pairs, humans_do):
    if humans_do:
        pairs["data"] = [(prompt, " ship") for prompt in PROMPTS]
    settings = {"decoders": ["daemon:candidates=8,temperature=1"], "constraints": ["diversity"]}
    results = daemon_eval.run(**pairs, **settings, backend=Terse)
    picked = [text["text"] == " ship" for text in results.texts[30:]]
    assert sum(picked) > 20 if humans_do else sum(picked) == 0


def test_too_many_candidates_are_refused_before_any_work(pairs):
    with pytest.raises(UserError, match=r"100,000 × 64 tokens .* limit is 2,000,000"):
        daemon_eval.run(**pairs, decoders=["best-of-n:metric=diversity,candidates=100000"])


@pytest.mark.parametrize("loop", ["我们" * 20, "ไปมา" * 10, HUMAN[0] + " " + "です" * 7])
def test_a_loop_without_spaces_is_seen_or_the_figure_withheld(tiny_folder, loop):
    metrics = ["seq-rep-4", "diversity-simctg"]
    (row,) = daemon_eval.score([loop], ["a"], model=tiny_folder, metrics=metrics).rows
    assert row.metrics["seq-rep-4"].value > 25
    assert "spaces" in row.metrics["diversity-simctg"].note


def test_mauve_reads_all_of_a_text_that_its_own_tokenizer_makes_longer(
    tiny_folder, tmp_path, monkeypatch
):
    class Asked(Exception):
        pass

    def last_states(self, texts, limit):
        raise Asked(texts[0], limit)

    tiny.tokenizer(sentencepiece=True).save_pretrained(tmp_path)
    monkeypatch.setattr(Transformers, "last_states", last_states)
    context = tiny.context(str(tmp_path), max_new_tokens=4)
    with pytest.raises(Asked) as asked:
        context.metric(f"mauve:model={tiny_folder}").score([Text("", "a", "日" * 9)] * 100, context)
    text, limit = asked.value.args
    assert text == "日" * 3 and limit >= 9


@pytest.mark.real
def test_a_script_that_the_encoder_lacks_gets_no_coherence():
    english = "sentence-transformers/all-MiniLM-L6-v2"
    context, texts = tiny.context(), [Text("วันนี้อากาศดีมาก", "รัฐบาลขึ้นภาษีน้ำมัน"), Text("Café", " thé")]
    with pytest.warns(UserWarning, match="--encoder"):
        thai, french = context.metric(f"coherence:other-languages={english}").score(texts, context)
    assert thai is None and french > 0


@pytest.mark.parametrize("loop", ["我们", "ですね", "ไปมา", "ｱｲｳ", "བཀྲ་", "ខ្មែរ"])
def test_a_passage_without_spaces_is_split_alone_and_among_spaced_words(loop):
    assert words(loop * 4) == list(loop * 4)
    assert words("a b " * 20 + loop * 4 + " c") == [*"ab" * 20, *loop * 4, "c"]


def test_names_and_spaced_scripts_stay_whole():
    text = "They call it (東京) or 도쿄 or Токио"
    assert words(text) == text.split()
    assert words("我用GPT-2写字") == ["我", "用", "GPT-2", "写", "字"]
