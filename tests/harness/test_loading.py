import json

import daemon_eval
import tiny
from daemon_eval.cli import main


def saved(path, encoding, seed=0):
    rows = (text.replace("old", "café") for text in tiny.documents(30, seed=seed))
    path.write_text("\n".join(["text", *rows]), encoding=encoding)
    return path


def test_an_encoding_applies_to_both_corpora(small, tmp_path, capsys):
    def run(encoding, *flags):
        data, held_out = (saved(tmp_path / f"{n}.csv", encoding, n) for n in (0, 1))
        command = ["run", f"--model={small['model']}", f"--data={data}", f"--eval-data={held_out}"]
        command += ["--decoder=greedy", "--metric=tok-rep-8", "--max-new-tokens=4", "--eval-size=4"]
        return main([*command, "--json", "--no-progress", *flags]), capsys.readouterr()

    expected = json.loads(run("utf-8")[1].out)["examples"]
    status, printed = run("utf-16")
    assert status == 2 and "0.csv is not UTF-8" in printed.err and "--encoding" in printed.err
    assert json.loads(run("utf-16", "--encoding=utf-16")[1].out)["examples"] == expected


def test_a_fit_takes_an_encoding_and_a_spec_overrides_it(fitting, tmp_path):
    path = saved(tmp_path / "a.csv", "cp1252")
    fitting |= {"decoder": "daemon:candidates=2,temperature=1", "data": path}
    fitted = daemon_eval.fit(**fitting, encoding="cp1252")
    fitting["data"] = f"files:path={path},encoding=cp1252"
    assert daemon_eval.fit(**fitting, encoding="utf-16").documents == fitted.documents
