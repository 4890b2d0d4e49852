"""`report`: stored runs, merged and written in any format."""

import json
from collections.abc import Sequence
from pathlib import Path

from daemon_eval.errors import UserError, unknown
from daemon_eval.harness.results import Results
from daemon_eval.reporting import exports, page, terminal
from daemon_eval.reporting.merge import merge
from daemon_eval.storage import check_format, check_output, write_atomically

_EXPORTS = {"markdown": exports.markdown, "latex": exports.latex, "csv": exports.spreadsheet}
_SUFFIXES = {".html": "html", ".md": "markdown", ".tex": "latex", ".csv": "csv", ".txt": "text"}


def report(
    runs: Sequence[Results | str | Path] | Results | str | Path,
    format: str | None = None,
    out: str | Path | None = None,
    texts: bool = False,
) -> str:
    """Merge runs or their folders. `texts` exports the continuations in place of the table."""
    if out is not None:
        check_output(Path(out))
        if format is None and Path(out).suffix.lower() not in _SUFFIXES:
            raise UserError(
                f"Cannot tell a format from {out}. End it in {', '.join(_SUFFIXES)}, "
                "or give --format."
            )
    format = format or (_SUFFIXES[Path(out).suffix.lower()] if out else "text")
    loaded = [
        results
        for run in ([runs] if isinstance(runs, Results | str | Path) else runs)
        for results in ([run] if isinstance(run, Results) else _stored_in(Path(run)))
    ]
    tables = merge(loaded)
    if format in _EXPORTS:
        content = _EXPORTS[format](tables, texts)
    elif format == "html":
        content = page.render(tables)
    elif format != "text":
        raise unknown("format", format, _SUFFIXES.values())
    elif texts:
        raise UserError("--texts needs --format markdown, latex or csv.")
    else:
        content = "\n\n".join(map(terminal.render, tables))
    if out is not None:
        write_atomically(Path(out), content)
    return content


def _stored_in(folder: Path) -> list[Results]:
    """A run's folder, or a study's, which holds one for each run."""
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
