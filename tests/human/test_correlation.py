import json
import warnings

import numpy as np
import pytest
from scipy import stats

import tiny
from daemon_eval import SelfContained, SetMetric, UserError
from daemon_eval.cli import main
from daemon_eval.human import correlate


def letters(prompt, continuation):
    return len(continuation) or None


def gap(prompt, continuation, reference):
    return -abs(len(continuation) - len(reference))


class Longest(SelfContained, SetMetric):
    def score(self, texts, context):
        return max(len(text.continuation) for text in texts)


def written(folder, rows):
    (folder / "judged.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return folder / "judged.jsonl"


def pair(item, a, b, winner):
    texts = {"prompt": f"p{item}", "text_a": a, "text_b": b}
    return {"item": item, "model_a": "x", "model_b": "y", "winner": winner, **texts}


def figures(level):
    return [level.pearson.value, level.spearman.value, level.kendall.value]


def expected(x, y):
    tests = (stats.pearsonr, stats.spearmanr, stats.kendalltau)
    return pytest.approx([test(x, y).statistic for test in tests])


def test_accuracy_leaves_out_ties_and_gives_half_for_equal_scores(tmp_path):
    said = [("aaa", "a", "x"), ("a", "aa", "y"), ("aaaa", "a", "y"), ("a", "b", "x")]
    rows = [pair(n, *each) for n, each in enumerate([*said, ("aa", "a", "tie"), ("", "a", "y")])]
    found = correlate(written(tmp_path, rows), metrics=[letters])["letters"]
    assert (found.per_text.accuracy.value, found.missing) == (100 * 2.5 / 4, 1)
    x, y = np.array([[2, -1, 3, 0, 1], [1, -1, -1, 1, 0]])
    assert figures(found.per_text) == expected([*x, *-x], [*y, *-y])
    assert found.per_system.pearson.value is None  # There are only two systems.


def test_ratings_are_correlated_per_text_and_per_system(tmp_path, tiny_folder):
    random = np.random.default_rng(0)
    sizes = random.integers(1, 9, (4, 30)) + np.arange(4)[:, None]
    ratings = sizes + random.normal(0, 4, sizes.shape)
    rows = [
        {"system": f"s{s}", "item": n, "text": "a" * sizes[s, n], "rating": ratings[s, n]}
        for s, n in np.ndindex(sizes.shape)
    ]
    settings = {"metrics": [letters, Longest, gap], "model": tiny_folder}
    found = correlate(written(tmp_path, rows), reference="s0", **settings)
    own = found["letters"]
    assert figures(own.per_text) == expected(sizes.ravel(), ratings.ravel())
    assert figures(own.per_system) == expected(sizes.mean(1), ratings.mean(1))
    assert 0 < own.per_text.pearson.low < own.per_text.pearson.value < own.per_text.pearson.high
    assert own.per_system.pearson.low < own.per_system.pearson.high
    assert figures(found["Longest"].per_system) == expected(sizes.max(1), ratings.mean(1))
    gaps = -abs(sizes[1:] - sizes[0])
    assert figures(found["gap"].per_text) == expected(gaps.ravel(), ratings[1:].ravel())
    assert found["Longest"].per_system.pearson.low is None
    assert found["Longest"].per_text is None and "Longest" in repr(found)


def test_the_command_takes_plugins_and_turns_a_metric_whose_good_end_is_low(tmp_path, capsys):
    (plugin := tmp_path / "mine.py").write_text(
        "from daemon_eval import hookimpl\n@hookimpl\ndef register_metrics(register):\n"
        "    register('letters', lambda prompt, continuation: len(continuation))"
    )
    texts = tiny.documents(6, 3)
    rows = [pair(n, t, " la" * 20, "x") | {"reference": " a b c"} for n, t in enumerate(texts)]
    metrics = ["letters", "seq-rep-2", "delta-ref:metrics=[seq-rep-2]"]
    flags = [f"--plugin={plugin}", *(f"--metric={name}" for name in metrics), "--json"]
    assert main(["human", "correlate", str(written(tmp_path, rows)), *flags]) == 0
    found = json.loads(capsys.readouterr().out)["metrics"]
    assert [each["per_system"]["accuracy"]["value"] for each in found] == [0, 100, 100]
    assert [each["per_text"]["accuracy"]["value"] for each in found[:2]] == [0, 100]


def test_no_text_is_cut_unless_the_user_asks(tmp_path, tiny_folder):
    class Read(SelfContained, SetMetric):
        needs_reference = True

        def score(self, texts, context):
            both = [side for text in texts for side in (text.continuation, text.reference)]
            cut.append(context.tokenizer.cut_all(both, context.limit) != both)
            return 0.0

    path = written(tmp_path, [pair(0, " ship" * 300, " a", "x") | {"reference": " road" * 400}])
    for limit, is_cut in (({}, False), ({"max_new_tokens": 256}, True)):
        cut = []
        correlate(path, metrics=[Read], model=tiny_folder, **limit)
        assert cut == [is_cut] * 2


def test_few_judgments_give_no_interval_and_no_figure(tmp_path):
    texts = {"x": ["aaa", "aaaa", "aaaaa"], "y": ["a", "aa", "a"], "z": ["", "", "aa"]}
    rows = [
        {"who": name, "item": item, "said": text, "stars": len(text) + item % 2}
        for name, own in texts.items()
        for item, text in enumerate(own)
    ]
    fields = {"system": "who", "text": "said", "rating": "stars"}
    found = correlate(written(tmp_path, rows), fields=fields, metrics=[letters])
    own = found["letters"]
    assert own.per_text.pearson.value > 0.5 and own.per_text.pearson.low is None
    assert (own.per_text.accuracy.value, own.per_text.accuracy.low) == (100, None)
    assert own.per_system.pearson.value is None and "mostly have no value: z." in repr(found)


def test_a_metrics_warning_stays_with_its_figures(tmp_path):
    def doubtful(prompt, continuation):
        warnings.warn("Some texts were odd.", stacklevel=1)
        return 1.0

    with pytest.warns(UserWarning, match="odd"):
        found = correlate(written(tmp_path, [pair(0, "a", "b", "x")]), metrics=[doubtful])
    assert "Some texts were odd." in found.to_json()


def test_what_is_missing_is_named(tmp_path):
    with pytest.raises(UserError, match="With no references, there is no gap"):
        correlate(written(tmp_path, [pair(0, "a", "b", "x")]), metrics=[gap])
    with pytest.raises(UserError, match="lacks the judged texts"):
        correlate(written(tmp_path, [{"model_a": "x", "model_b": "y", "winner": "x"}]))
