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
from daemon_eval.harness.settings import Settings, check_types

_AXES = {"models": "model", "corpora": "data"}


def study(file: str | Path, **given: Unpack[Settings]) -> list[Results]:
    """Run each model on each corpus. The keywords override the file."""
    written = _read(Path(file))
    for plural, singular in _AXES.items():
        if plural in written and singular in written:
            raise UserError(f"{file} has both {plural} and {singular}. Keep one.")
    axes = {_AXES[name]: written.pop(name) for name in _AXES if name in written}
    axes = {
        name: values if isinstance(values, list) else [values]
        for name, values in axes.items()
        if name not in given
    }
    settings: Any = check_types(written, str(file)) | given
    out, runs = settings.get("out"), []
    for point in itertools.product(*axes.values()):
        own = settings | dict(zip(axes, point, strict=True))
        runs.append(Run(own | {"out": Path(out) / _folder(point)} if out and axes else own))
    results = []
    while runs:  # each is let go once it is done, and its models with it
        results.append(runs.pop(0).execute())
    if out and axes:
        from daemon_eval.reporting.writing import report

        report(results, out=Path(out) / "report.html")
    return results


def _read(file: Path) -> dict[str, Any]:
    with open_text(file) as opened:
        try:
            table = tomllib.loads(opened.read())
        except tomllib.TOMLDecodeError as error:
            raise UserError(f"{file} is not valid TOML: {error}.") from error
    return {name.replace("-", "_"): value for name, value in table.items()}


def _folder(point: tuple[object, ...]) -> str:
    readable = (re.sub(r"[^\w.]+", "-", str(value))[-30:].strip("-.") for value in point)
    return "_".join([*readable, digest(point)[:6]])
