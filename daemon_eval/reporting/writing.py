"""`report` merges stored runs, and writes them in any registered format."""

import json
from collections.abc import Sequence
from pathlib import Path

from daemon_eval.api.reporter import Reporter
from daemon_eval.reporting.merge import merge
from daemon_eval.results.results import Results
from daemon_eval.runtime.registry import Registry
from daemon_eval.util.errors import UserError
from daemon_eval.util.storage import check_format, check_output, write_atomically


def report(
    runs: Sequence[Results | str | Path] | Results | str | Path,
    format: str | None = None,
    out: str | Path | None = None,
    texts: bool = False,
    plugins: Sequence[str | Path] = (),
) -> str:
    """Merge runs, and return them as one report.

    Args:
        runs: `Results`, or the folders of runs and studies.
        format: `text`, `html`, `markdown`, `latex`, `csv`, or the SPEC of a plugin's `Reporter`.
            By default the extension of `out` decides, and with no `out` it is `text`.
        out: A file to write the report to.
        texts: Whether to export the generated texts in place of the figures.
        plugins: Python files that register further formats.

    Raises:
        UserError: A run cannot be read, the format is unknown, or `out` cannot be written.
    """
    registry = Registry(plugins)
    if out is not None:
        check_output(Path(out))
    reporter: Reporter = registry.build("reporter", format or _format_for(out, registry))
    loaded = [
        results
        for run in ([runs] if isinstance(runs, Results | str | Path) else runs)
        for results in ([run] if isinstance(run, Results) else _stored_in(Path(run)))
    ]
    tables = merge(loaded)
    content = reporter.checked_render(tables, texts)
    if out is not None:
        write_atomically(Path(out), content)
    return content


def _format_for(out: str | Path | None, registry: Registry) -> str:
    """Return the format that has the file's extension. With no file, it is that of plain text."""
    extensions = {
        name: "." + (getattr(entry.target, "extension", None) or name).lower().lstrip(".")
        for name, entry in registry.entries["reporter"].items()
    }
    file = ".txt" if out is None else Path(out).name.lower()
    match [name for name, extension in extensions.items() if file.endswith(extension)]:
        case [only]:
            return only
        case []:
            known = ", ".join(sorted(set(extensions.values())))
            raise UserError(
                f"Cannot tell a format from {out}. End it in {known}, or give --format."
            )
        case several:
            raise UserError(f"The format could be {' or '.join(several)}. Choose with --format.")


def _stored_in(folder: Path) -> list[Results]:
    """Load the run in a folder, or every run of the study in it."""
    listing, own = folder / "study.json", folder / "results.json"
    if not listing.exists():
        return [Results.load(folder)]
    try:
        study = json.loads(listing.read_bytes())
        check_format(study["format"], listing)
        folders = [folder / name for name in study["runs"] + [""] * own.exists()]
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(
            f"{listing} is damaged. Run the study again, which redoes no work."
        ) from error
    return list(map(Results.load, folders))
