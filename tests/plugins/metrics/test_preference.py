"""`preference` learns from judgments, and is tested only on those that it did not see."""

import json
import random

import pytest

import daemon_eval
import tiny
from daemon_eval import Text, UserError
from daemon_eval.authoring.conformance import check_metric
from daemon_eval.runtime.batch_cache import BatchCache
from daemon_eval_plugins.metrics import regressor

PROMPT, TEXT = "the old ship", " was built near the river"


@pytest.fixture(autouse=True)
def few_draws(monkeypatch):
    monkeypatch.setattr(regressor, "_BOOTSTRAP_DRAWS", 5)


def write_judgments(path, signal=True, items=30):
    rng = random.Random(0)
    with path.open("w") as file:
        for item, start in enumerate(tiny.documents(items, 3)):
            texts = {"text_a": f"{start} ship ship ship", "text_b": f"{start} road road road"}
            if not signal:
                texts = dict(zip(texts, tiny.documents(2, 6, item), strict=True))
            row = {"item": item, "prompt": PROMPT, "model_a": "x", "model_b": "y", **texts}
            print(
                *[json.dumps(row | {"winner": "x" if signal else rng.choice("xy")})] * 4,
                sep="\n",
                file=file,
            )
    return path


def test_preference_learns_and_is_trained_again_only_for_other_judgments(
    tmp_path, encoder_folder, capsys
):
    spec = f"preference:judgments={write_judgments(tmp_path / 'a.jsonl')},model={encoder_folder}"
    texts = [Text(PROMPT, f" our new town{end * 3}") for end in (" ship", " road")]

    def scores():
        return tiny.scores(
            spec, [*texts, Text(PROMPT, "")], tiny.context(cache=BatchCache(tmp_path / "out"))
        )

    liked, disliked, empty = first = scores()
    assert liked > disliked + 0.5 and empty is None
    assert "accuracy is 100.0" in capsys.readouterr().err
    assert scores() == first
    write_judgments(tmp_path / "a.jsonl", items=20)
    assert scores() != first
    assert len(list((tmp_path / "out" / "units" / "preference").iterdir())) == 2
    write_judgments(tmp_path / "a.jsonl", items=5)
    with pytest.raises(UserError, match="these have 5"):
        scores()


def test_preference_never_scores_a_text_by_its_own_judgment(tmp_path, encoder_folder):
    path = write_judgments(tmp_path / "a.jsonl", signal=False)
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    spec = f"preference:judgments={path},model={encoder_folder}"
    texts = [Text(PROMPT, rows[at]["text_a"]) for at in (0, 4)]
    before = tiny.scores(spec, texts)
    flipped = [row | {"winner": "xy".replace(row["winner"], "")} for row in rows[:4]]
    path.write_text("\n".join(map(json.dumps, flipped + rows[4:])))
    after = tiny.scores(spec, texts)
    assert after[0] == pytest.approx(before[0]) and after[1] != pytest.approx(before[1])


def test_a_preference_that_learned_nothing_gives_no_figure(tmp_path, encoder_folder):
    path, context = write_judgments(tmp_path / "a.jsonl", signal=False), tiny.context()
    with path.open("a") as file:
        print(json.dumps(json.loads(path.read_text().split("\n")[0]) | {"winner": ""}), file=file)
    with pytest.raises(UserError, match=r"better than chance.*Left out 1 rows"):
        context.metric(f"preference:judgments={path},model={encoder_folder}").check(context)


@pytest.mark.filterwarnings("ignore:.*judge")
def test_the_learned_metrics_conform_and_daemon_fits_them(
    tmp_path, small, encoder_folder, tiny_folder
):
    tiny.save_classifier(tmp_path, num_labels=1)
    tiny.model(n_positions=512).save_pretrained(tmp_path / "judge")
    tiny.shared_tokenizer().save_pretrained(tmp_path / "judge")
    learned = [
        f"classifier:model={tmp_path}",
        f"preference:judgments={write_judgments(tmp_path / 'a.jsonl')},model={encoder_folder}",
    ]
    judge = f"judge:model={tmp_path / 'judge'},max-new-tokens=1"
    for spec in [*learned, f"bertscore:model={encoder_folder}", judge]:
        check_metric(spec, model=tiny_folder)
    small |= {"constraints": learned, "metrics": learned, "decoders": ["daemon:candidates=4"]}
    row = (results := daemon_eval.run(**small)).rows[1]
    assert "cross-validation, its accuracy is 100.0" in " ".join(results.notes)
    assert [each.metric for each in row.fit.fit.constraints] == list(row.fitted) == learned
    assert all(each.mu != 0 for each in row.fit.fit.constraints)
