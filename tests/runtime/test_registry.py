from dataclasses import dataclass
from importlib.metadata import EntryPoint, entry_points

import numpy as np
import pytest

import daemon_eval
import tiny
from daemon_eval import Text, TextMetric, UserError
from daemon_eval.runtime import registry
from daemon_eval.runtime.registry import Registry


def plugin(folder, body, hook="register_metrics", name="mine.py"):
    (folder / name).write_text(
        f"from daemon_eval import hookimpl\n@hookimpl\ndef {hook}(register):\n    {body}\n"
    )
    return folder / name


def test_a_plugin_that_fails_to_import_is_named_and_the_others_work(monkeypatch, tmp_path):
    points = [
        EntryPoint("ghost", "no_such_module", "daemon_eval"),
        *entry_points(group="daemon_eval"),
    ]
    monkeypatch.setattr(registry, "entry_points", lambda group: points)
    files = [plugin(tmp_path, "(", name="bad.py"), plugin(tmp_path, "register('mine', max)")]
    with pytest.warns(UserWarning) as caught:
        loaded = Registry(files)
    assert ["ghost" in str(caught[0].message), "bad.py" in str(caught[1].message)] == [True, True]
    assert {"mine", "diversity"} <= loaded.entries["metric"].keys()


@pytest.mark.parametrize(
    ("body", "hook", "message"),
    [
        (
            "register('diversity', max)",
            "register_metrics",
            r"daemon-eval .* and .*mine\.py.*diversity",
        ),
        (
            "register('seq-rep-4', max)",
            "register_metrics",
            r"daemon-eval .* and .*mine\.py.*seq-rep-4",
        ),
        ("pass", "register_metric", r"mine\.py.*register_metric'.*register_metrics"),
        ("register('a:b', max)", "register_metrics", r"mine\.py names a metric 'a:b'"),
        ("register(max)", "register_metrics", r"mine\.py failed in register_metrics"),
    ],
)
def test_mistakes_in_registering_name_the_plugin(tmp_path, body, hook, message):
    with pytest.raises(UserError, match=message):
        Registry([plugin(tmp_path, body, hook)])


def test_a_forgotten_hookimpl_is_pointed_out(tmp_path):
    (tmp_path / "mine.py").write_text("def register_metrics(register): register('a', max)")
    with pytest.warns(UserWarning, match="@hookimpl"):
        Registry([tmp_path / "mine.py"])


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("1 / (c != 'bad one')", "ZeroDivisionError"),
        ("float('nan') if c == 'bad one' else 1", "returned nan"),
        ("'high' if c == 'bad one' else 1", "returned 'high'"),
    ],
)
def test_a_faulty_metric_names_the_plugin_and_the_text(tmp_path, expression, message):
    file = plugin(tmp_path, f"register('mine', lambda p, c: {expression})")
    context = tiny.context(registry=Registry([file]))
    with pytest.raises(UserError, match=r"mine \(from .*mine\.py\).*'bad one'") as raised:
        context.metric("mine").checked_scores([Text("", "fine"), Text("", "bad one")], context)
    assert message in str(raised.value)


def test_a_functions_keywords_are_typed_options_and_it_may_ask_for_columns():
    def scaled(prompt, continuation, columns, factor=1, word: str = "a", flip=False):
        return np.float32(factor * continuation.count(word) + columns["extra"] + flip)

    context = tiny.context()
    context.registry.adopt("metric", scaled)
    metric = context.metric("scaled:factor=1.5,word=7,flip=false")
    assert metric.checked_scores([Text("", "7 7", columns={"extra": 10})], context) == [13]
    with pytest.raises(UserError, match="Choices: factor, flip, word"):
        context.metric("scaled:columns=1")


def test_the_callers_own_instance_is_not_changed():
    @dataclass(frozen=True)
    class Constant(TextMetric):
        value: float

        def score(self, texts, context):
            return [self.value] * len(texts)

    own, context = Constant(3), tiny.context()
    metric = context.metric(context.registry.adopt("metric", own))
    assert metric.checked_scores([Text("", "")], context) == [3]
    assert vars(own) == {"value": 3}


@pytest.mark.parametrize(("mark", "value"), [("tryfirst", 7), ("trylast", 2)])
def test_the_order_of_hooks_decides_whose_name_counts(mark, value, tmp_path, tiny_folder):
    file = plugin(tmp_path, "register('length', lambda prompt, continuation: 7)")
    file.write_text(file.read_text().replace("@hookimpl", f"@hookimpl({mark}=True)"))
    settings = {"model": tiny_folder, "metrics": ["length"], "plugins": [file]}
    assert (
        daemon_eval.score([" old ship"], ["the"], **settings).rows[0].metrics["length"].value
        == value
    )


def test_a_function_is_a_report_format(tmp_path, tiny_folder):
    body = "register('names', lambda tables, end='.': tables[0].rows[0].name + end)"
    plugins = [plugin(tmp_path, body, "register_reporters")]
    results = daemon_eval.score({"mine": [" ship"]}, ["the"], model=tiny_folder, metrics=["length"])
    assert daemon_eval.report(results, "names:end=!", plugins=plugins) == "mine!"
    daemon_eval.report(results, out=tmp_path / "a.names", plugins=plugins)
    assert (tmp_path / "a.names").read_text() == "mine."
    with pytest.raises(UserError, match=r"names \(from .*mine\.py\) cannot export the texts"):
        daemon_eval.report(results, "names", texts=True, plugins=plugins)


def test_a_format_does_not_take_over_anothers_extension(tmp_path):
    plugins = [plugin(tmp_path, "register('md', str)", "register_reporters")]
    with pytest.raises(UserError, match="could be md or markdown"):
        daemon_eval.report([], out=tmp_path / "a.md", plugins=plugins)


def test_a_metric_declares_its_heading_and_takes_the_runs_evaluator(tiny_folder):
    @dataclass
    class Letters(TextMetric):
        """The length of the evaluator's name."""

        model: str = ""
        column_heading = "Σ"
        model_setting = "evaluator"

        def score(self, texts, context):
            return [len(self.model)] * len(texts)

    results = daemon_eval.score(
        [" a"], ["b"], model=tiny_folder, metrics=[Letters], evaluator="abc"
    )
    assert results.rows[0].metrics["Letters"].value == 3 and "Σ" in repr(results)
    assert results.columns["Letters"]["description"] == "The length of the evaluator's name."


def test_a_plugins_options_do_not_clash_with_what_its_base_class_declares(tiny_folder):
    @dataclass
    class Mine(TextMetric):
        axis: str
        word: str
        loss: str = "l1"
        heading: str = "#"

        def score(self, texts, context):
            return [len(text.continuation) for text in texts]

    rows, settings = {"a": [" a", " bb"], "b": [" c", " d"]}, {"model": tiny_folder}
    results = daemon_eval.score(rows, ["x", "y"], metrics=[Mine("z", "w")], **settings)
    assert results.columns["Mine"]["heading"] == "Mine" and "axis" not in results.columns["Mine"]
