import json

import pytest

import daemon_eval
import tiny
from daemon_eval import UserError
from daemon_eval.cli import main
from daemon_eval_plugins.backends.transformers import Transformers


@pytest.fixture
def study(tiny_folder, tmp_path):
    corpora = [tmp_path / "a.json", tmp_path / "b.json"]
    for seed, path in enumerate(corpora):
        path.write_text(json.dumps(tiny.documents(20, seed=seed)))
    (tmp_path / "study.toml").write_text(
        f"models = {[tiny_folder, tiny.save(tmp_path / 'llama', 'llama')]}\n"
        f"corpora = {[str(path) for path in corpora]}\n"
        'decoders = ["top-k:k=[1,5]"]\nmetrics = "diversity"\n'
        f"tokenizer = '{tiny_folder}'\nprompt-tokens = 4\nmax-new-tokens = 6\neval-size = 9\n"
    )
    return tmp_path / "study.toml"


def test_a_study_is_models_by_corpora_by_decoders(study, tmp_path, capsys):
    assert main(["run", str(study), "--eval-size=8", "--json", "--out", str(tmp_path / "out")]) == 0
    runs = json.loads(capsys.readouterr().out)
    assert len({(run["settings"]["model"], run["settings"]["data"]) for run in runs}) == 4
    assert [[row["texts"] for row in run["rows"]] for run in runs] == [[8, 8, 8]] * 4
    assert (tmp_path / "out" / "report.html").read_text().count("<section>") == 2
    assert daemon_eval.report(tmp_path / "out", "csv").count(": top-k") == 8


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("b.json", "missing.json", "no file or folder"),
        ("eval-size = 9", "evalsize = 9", "Did you mean 'eval_size'"),
        ("eval-size = 9", "seed = 'one'", "seed=one is not valid"),
        ("eval-size = 9", "eval-size =", "not valid TOML"),
    ],
)
def test_a_mistake_anywhere_in_a_study_stops_it_at_once(study, monkeypatch, old, new, message):
    monkeypatch.setattr(Transformers, "runner", property(lambda _: pytest.fail("loaded")))
    study.write_text(study.read_text().replace(old, new))
    with pytest.raises(UserError, match=message):
        daemon_eval.study(study)


def test_a_flag_narrows_a_study_to_work_that_is_stored(study, tiny_folder, tmp_path, monkeypatch):
    daemon_eval.study(study, out=tmp_path / "out")
    monkeypatch.setattr(Transformers, "runner", property(lambda _: pytest.fail("loaded")))
    assert len(daemon_eval.study(study, model=tiny_folder, out=tmp_path / "out")) == 2
    assert "llama" not in daemon_eval.report(tmp_path / "out", "csv")


def test_a_study_file_must_be_utf_8_and_no_flag_is_offered(tmp_path):
    (tmp_path / "a.toml").write_text('system = "café"', encoding="cp1252")
    with pytest.raises(UserError, match=r"a\.toml is not UTF-8 text\. Save it as UTF-8\.$"):
        daemon_eval.study(tmp_path / "a.toml")
