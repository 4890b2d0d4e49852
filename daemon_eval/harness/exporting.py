"""`export` writes a decoder, or the row that a run recommends, as an engine's settings."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn, Unpack, cast

from daemon_eval.api.chat_template import DEFAULT_OPTIONS
from daemon_eval.api.decoder import Sampler, is_one_request
from daemon_eval.api.exporter import Exporter
from daemon_eval.api.model import Model
from daemon_eval.api.request import Request
from daemon_eval.harness.decoder_run import DecoderRun
from daemon_eval.harness.settings import DEFAULTS, Settings, complete, refuse
from daemon_eval.results.results import Results
from daemon_eval.results.saved_fit import SavedFit
from daemon_eval.runtime.context import RunContext
from daemon_eval.runtime.registry import Registry
from daemon_eval.util.errors import UserError, unknown
from daemon_eval.util.limits import NO_LIMIT
from daemon_eval.util.spec import Spec
from daemon_eval.util.streams import printable

_FROM_RUN = ("model", "system", "template_options")
_USED = (*_FROM_RUN, "max_new_tokens", "plugins", "progress")


def export(source: Any, to: str, row: str | None = None, **given: Unpack[Settings]) -> str:
    """Write a decoder as an engine's settings, leaving nothing to that engine's defaults.

    Args:
        source: A decoder, as a SPEC, a row's name, a `Sampler` or a `SavedFit`. Or else a run, as
            its `Results` or its folder, which also supplies the model and the system prompt.
        to: The engine, as an exporter's SPEC such as `vllm`.
        row: The run's row to take. By default it is the first that the verdict recommends and the
            engine can run. It is named on stderr, unless `progress` is False.
        **given: The `Settings` `model`, `system`, `template_options`, `plugins`, `progress` and
            `max_new_tokens`. Without the last, the file sets no length limit.

    Returns:
        The text of the file.

    Raises:
        UserError: The engine cannot draw from the decoder's distribution. The message says why.
    """
    refuse("export", given, DEFAULTS.keys() - _USED)
    registry = Registry(complete(given)["plugins"])
    exporter: Exporter = registry.build("exporter", to)
    if run := _run_in(source, registry):
        stored: Any = {name: run.settings[name] for name in _FROM_RUN if name in run.settings}
        return _export_row(run, row, exporter, stored | given, registry)
    if row is not None:
        raise UserError(f"--row picks a row of a run, and {source} is no run's folder.")
    return _export_decoder(source, exporter, given, registry)


def _run_in(source: Any, registry: Registry) -> Results | None:
    """Return the run that `source` stands for. A decoder's name wins over a folder's."""
    if isinstance(source, str):
        name = source.removesuffix(" (tuned)").partition(":")[0].strip()
        if any(entry.answers_to(name) for entry in registry.entries["decoder"].values()):
            return None
        if os.sep in name or os.path.exists(source):  # noqa: PTH110
            source = Path(source)
    if isinstance(source, Path):
        return Results.load(source)
    return source if isinstance(source, Results) else None


def _export_row(
    run: Results, row: str | None, exporter: Exporter, given: Settings, registry: Registry
) -> str:
    """Export the row that is named, or else the first recommended one that the engine can run."""
    specs = run.settings.get("decoders", {})
    if not specs:
        raise UserError("No row of this table was decoded here, so it has no settings to export.")
    if row is not None and row not in specs:
        raise unknown("row", row, specs)
    # `model` may name a copy on the engine, whose generation config was not the one measured.
    is_gone = str(run.settings.get("generator", {}).get("revision")).startswith("memory:")
    measured = None if is_gone else run.settings.get("model")
    refusals = []
    for name in [row] if row else _recommended(run, [*specs]):
        try:
            text = _export_decoder(specs[name], exporter, given, registry, run[name].fit, measured)
        except UserError as error:
            refusals.append(f"The row {name} cannot be exported. {error}")
            continue
        why = "" if row else ", which the verdict recommends"
        if given.get("progress", True):
            lines = [*refusals, f"Exported the row {name}{why}."]
            print(printable("\n".join(lines)), file=sys.stderr)
        return text
    others = [] if row else [name for name in specs if name not in _recommended(run, [*specs])]
    hint = [f"To export another row, give --row one of: {', '.join(others)}."] if others else []
    raise UserError("\n".join([*refusals, *hint]))


def _recommended(run: Results, rows: Sequence[str]) -> Sequence[str]:
    if best := [name for name in (run.verdict.best if run.verdict else ()) if name in rows]:
        return best
    verdict = f"This run recommends no row. {run.verdict.text}" if run.verdict else None
    raise UserError(
        f"{verdict or 'This run has no verdict.'}\n"
        f"To export a row all the same, give --row one of: {', '.join(rows)}."
    )


def _export_decoder(
    wanted: Any,
    exporter: Exporter,
    given: Settings,
    registry: Registry,
    fit: SavedFit | None = None,
    measured: str | None = None,
) -> str:
    """Write one decoder. It takes its settings from the model `measured`, if that is named."""
    settings = complete({"max_new_tokens": NO_LIMIT, **given})
    model = Model(given["model"]) if given.get("model") is not None else None
    plain = Request(
        settings["max_new_tokens"],
        system=settings["system"] or None,
        template_options={**DEFAULT_OPTIONS, **(settings["template_options"] or {})},
    )
    source = Model(measured) if measured else model or cast(Model, _UnnamedModel())
    context = RunContext(source, plain, registry=registry)
    sampler, fit = _sampler(wanted, fit, context)
    with sampler.blamed("to make its request"):
        request = sampler.request(context)
    if fit and request.bias and model:
        _check_vocabulary(fit, model)
    with exporter.blamed("to write the settings"):
        return exporter.render(request, model)


def _check_vocabulary(fit: SavedFit, model: Model) -> None:
    """Refuse to write a fit's token ids for a model in which they stand for other tokens."""
    fitted = Model(fit.conditions.model)
    if fitted.name != model.name and not fitted.tokenizer.is_like(model.tokenizer):
        raise UserError(
            f"This fit biases the tokens of {fitted.name}, and {model.name} has others. Fit again."
        )


def _sampler(
    wanted: Any, fit: SavedFit | None, context: RunContext
) -> tuple[Sampler, SavedFit | None]:
    """Build the decoder with any fit, and refuse it unless it is one request to a backend."""
    if isinstance(wanted, str):
        wanted = wanted.removesuffix(" (tuned)")
    run = DecoderRun.of(wanted, context)
    run.saved = fit or run.saved
    decoder = run.fitted_decoder(context)
    name = Spec.parse(run.spec or run.name).name
    if not is_one_request(decoder):
        raise UserError(
            f"{name} is not one request to an engine: it searches, chooses among several texts or "
            "runs other code. Serve it from Python with daemon_eval.Generator."
        )
    if run.needs_fit:
        raise UserError(f"{name} must be fitted first. Then export {name}:fit=FILE.")
    return decoder, run.saved


class _UnnamedModel:
    """Stands in for the model, so that no decoder takes its settings from a default one."""

    def __getattr__(self, name: str) -> NoReturn:
        raise UserError("This decoder's settings depend on the model. Give --model.")
