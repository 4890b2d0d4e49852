"""A whole study from a TOML file: models × corpora × decoders."""

import itertools
import re
import tomllib
from pathlib import Path
from typing import Any, Unpack

from daemon_eval.corpus.opening import open_text
from daemon_eval.digest import digest
from daemon_eval.errors import UserError
from daemon_eval.harness.results import Results
from daemon_eval.harness.running import Run
from daemon_eval.harness.settings import Settings, check_types, complete
from daemon_eval.work import FORMAT, to_json, write_atomically

_AXES = {"models": "model", "corpora": "data"}


def study(file: str | Path, **given: Unpack[Settings]) -> list[Results]:
    """Run each model on each corpus. The keywords override the file."""
    written = _read(Path(file))
    for plural, singular in _AXES.items():
        if plural in written and singular in written:
            raise UserError(f"{file} has both {plural} and {singular}. Keep one.")
    axes = {singular: written.pop(name) for name, singular in _AXES.items() if name in written}
    settings: Any = check_types(written, str(file)) | given
    defaults: Any = complete(settings)
    models, corpora = (
        axes[name]
        if isinstance(axes.get(name), list) and name not in given
        else [given.get(name, axes.get(name, defaults[name]))]
        for name in _AXES.values()
    )
    if not (models and corpora):
        raise UserError(f"{file} has an empty list of models or corpora.")
    out, runs, folders = settings.get("out"), [], []
    for model, data in itertools.product(models, corpora):
        folders.append(_folder(model, data))
        runs.append(
            Run(settings | {"model": model, "data": data, "out": out and Path(out) / folders[-1]})
        )
    results = []
    while runs:  # each is let go once it is done, and its models with it
        results.append(runs.pop(0).execute())
    if out:
        from daemon_eval.reporting.writing import report

        write_atomically(Path(out) / "study.json", to_json({"format": FORMAT, "runs": folders}))
        report(results, out=Path(out) / "report.html")
    return results


def _read(file: Path) -> dict[str, Any]:
    with open_text(file) as opened:
        try:
            table = tomllib.loads(opened.read())
        except tomllib.TOMLDecodeError as error:
            raise UserError(f"{file} is not valid TOML: {error}.") from error
    return {name.replace("-", "_"): value for name, value in table.items()}


def _folder(*point: object) -> str:
    readable = (re.sub(r"[^\w.]+", "-", str(value))[-30:].strip("-.") for value in point)
    return "_".join([*readable, digest(list(map(str, point)))[:6]])
