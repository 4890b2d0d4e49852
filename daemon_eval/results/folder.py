"""An output folder. Each set of files has a subfolder, and the latest is copied to the top."""

from collections.abc import Sequence
from pathlib import Path

from daemon_eval.util.errors import UserError
from daemon_eval.util.storage import write_atomically


def check_free(top: str | Path | None) -> None:
    """Files at the top are replaced, which is safe only where they are copies."""
    if top is None:
        return
    for name in ("texts.jsonl", "results.json"):
        if (path := Path(top, name)).exists() and not any(path.parent.glob(f"runs/*/{name}")):
            raise UserError(
                f"{path} would be overwritten, and {path.with_name('runs')} holds no copy of it. "
                "Choose another --out, or move the file."
            )


def whole_copies(top: Path, names: Sequence[str]) -> list[Path]:
    """Return the runs whose files start as those at the top do, or the one that has one whole."""

    def read(path: Path) -> bytes:
        return path.read_bytes() if path.is_file() else b""

    left = {name: read(top / name) for name in names}
    runs = sorted(path.parent for path in top.glob(f"runs/*/{names[0]}"))
    alike = [run for run in runs if all(read(run / n).startswith(left[n]) for n in names)]
    return [run for run in runs if read(run / names[0]) == left[names[0]]][:1] or alike


def show_at_top(top: Path, own: Path, names: Sequence[str]) -> None:
    """Whenever the last of these files is there, the others belong to it."""
    from filelock import FileLock

    drafts = {name: top / f".{name}.next" for name in names}
    try:
        with FileLock(top / ".lock"):
            contents = {name: (own / name).read_bytes() for name in names}
            if all((top / n).exists() and (top / n).read_bytes() == contents[n] for n in names):
                return
            for name in names:  # first, so that a full disk leaves the earlier set whole
                write_atomically(drafts[name], contents[name].decode())
            (top / names[-1]).unlink(missing_ok=True)
            for name in names:
                drafts[name].replace(top / name)
    except OSError as error:
        raise UserError(
            f"Cannot write in {top}: {error.strerror}. Once that is mended, run the command again."
        ) from error
