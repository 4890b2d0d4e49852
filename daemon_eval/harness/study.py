"""`study` runs every model of a TOML file on every corpus."""

import itertools
import re
import tomllib
from pathlib import Path
from typing import Any, Unpack

from daemon_eval.corpus.opening import open_text
from daemon_eval.harness.failures import DecodersFailed, raise_failures
from daemon_eval.harness.pipeline import evaluate
from daemon_eval.harness.running import load_run
from daemon_eval.harness.settings import Settings, check_types, complete
from daemon_eval.results.folder import copy_to_top
from daemon_eval.results.results import Results
from daemon_eval.util.digest import digest
from daemon_eval.util.errors import UserError
from daemon_eval.util.storage import FORMAT, to_json, write_atomically

_AXES = {"models": "model", "corpora": "data"}


def study(file: str | Path, **given: Unpack[Settings]) -> list[Results]:
    """Run each model of a study file on each corpus, after checking every one of those runs.

    Args:
        file: A TOML file of settings, in which `models` and `corpora` may be lists.
        **given: Any of the `Settings`, which override the file's. With `out`, each run gets a
            subfolder, and one report covers them all.

    Returns:
        The results of each run, with all of one model's corpora before the next model.

    Raises:
        UserError: The file, the settings or the data cannot be used.
        DecodersFailed: Some decoders failed. The error holds every run's other rows.
    """
    out, planned = read_study(file, given)
    plans, results = [load_run(settings) for settings in planned.values()], []
    tracebacks = []
    while plans:  # Each plan is let go once it is done, and its models with it.
        try:
            results.append(evaluate(plans.pop(0)))
        except DecodersFailed as error:
            assert isinstance(error.results, Results)
            results.append(error.results)
            tracebacks.append(str(error.__cause__))
    if out:
        _save(results, list(planned), out)
    raise_failures(results, tracebacks)
    return results


def read_study(file: str | Path, given: Settings) -> tuple[Path | None, dict[str, Settings]]:
    """Return the study's output folder, and each run's settings by its subfolder's name."""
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
    out, runs = Path(settings["out"]) if settings.get("out") else None, {}
    for model, data in itertools.product(models, corpora):
        folder = _folder_name(model, data)
        runs[folder] = settings | {"model": model, "data": data, "out": out and out / folder}
    return out, runs


def _save(results: list[Results], folders: list[str], out: Path) -> None:
    """Store the list of the runs, and the report that covers them all."""
    folder = out / "studies" / digest(folders, [each.to_json() for each in results])[:12]
    if not (folder / "study.json").exists():
        from daemon_eval.reporting.writing import report

        write_atomically(folder / "report.html", report(results, "html"))
        write_atomically(folder / "study.json", to_json({"format": FORMAT, "runs": folders}))
    copy_to_top(out, folder, ("report.html", "study.json"))


def _read(file: Path) -> dict[str, Any]:
    with open_text(file) as opened:
        try:
            table = tomllib.loads(opened.read())
        except tomllib.TOMLDecodeError as error:
            raise UserError(f"{file} is not valid TOML: {error}.") from error
        except RecursionError as error:
            raise UserError(
                f"{file} is nested too deeply. A setting is one list at most."
            ) from error
    if not table:
        raise UserError(f'{file} has no settings. Give it at least one, such as model = "gpt2".')
    return {name.replace("-", "_"): value for name, value in table.items()}


def _folder_name(*point: object) -> str:
    readable = (re.sub(r"[^\w.]+", "-", str(value))[-30:].strip("-.") for value in point)
    return "_".join([*readable, digest(list(map(str, point)))[:6]])
