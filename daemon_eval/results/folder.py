"""An output folder has a subfolder for each run, and a copy of the latest run at its top."""

from collections.abc import Sequence
from pathlib import Path

from daemon_eval.util.errors import UserError
from daemon_eval.util.storage import explaining_write_errors, write_atomically


def check_overwrite(top: str | Path | None) -> None:
    """Raise `UserError` if saving a run here would replace a file that has no copy."""
    if top is None:
        return
    for name in ("texts.jsonl", "results.json"):
        if (path := Path(top, name)).exists() and not any(path.parent.glob(f"runs/*/{name}")):
            raise UserError(
                f"{path} would be overwritten, and {path.with_name('runs')} holds no copy of it. "
                "Choose another --out, or move the file."
            )


def intact_copies(top: Path, names: Sequence[str]) -> list[Path]:
    """Return the subfolders that the truncated files at the top could have been copied from."""

    def read(path: Path) -> bytes:
        return path.read_bytes() if path.is_file() else b""

    left = {name: read(top / name) for name in names}
    runs = sorted(path.parent for path in top.glob(f"runs/*/{names[0]}"))
    alike = [run for run in runs if all(read(run / n).startswith(left[n]) for n in names)]
    # If the first file is whole, it identifies the run.
    return [run for run in runs if read(run / names[0]) == left[names[0]]][:1] or alike


def copy_to_top(top: Path, source: Path, names: Sequence[str]) -> None:
    """Copy files to the top as a set. Whenever the last one is there, the others belong to it."""
    from filelock import FileLock

    with explaining_write_errors(f"in {top}"), FileLock(top / ".lock"):
        contents = {name: (source / name).read_bytes() for name in names}
        if all((top / n).exists() and (top / n).read_bytes() == contents[n] for n in names):
            return
        # Every file is written before any is replaced, so a full disk leaves the earlier set whole.
        for name in names:
            write_atomically(top / f".{name}.next", contents[name].decode())
        (top / names[-1]).unlink(missing_ok=True)
        for name in names:
            (top / f".{name}.next").replace(top / name)
