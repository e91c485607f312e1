"""A run's folder. An earlier run stays as it is until the new one is complete."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ppcf_fed.errors import InputError

OUTPUTS = ("release", "alone", "sweep.csv", "metrics.json", "report.html")
WORKSPACE = ".ppcf"  # also the sign that the outputs beside it are ours to replace


@contextmanager
def staged(out: Path) -> Iterator[Path]:
    """An empty folder whose content replaces the outputs in `out` if the block succeeds."""
    workspace = out / WORKSPACE
    draft, ready = workspace / "draft", workspace / "ready"
    try:
        if not workspace.is_dir() and (foreign := [name for name in OUTPUTS if (out / name).exists()]):
            raise InputError(
                f"{out}: holds a {foreign[0]} that no run wrote here. Move it, or use another folder."
            )
        workspace.mkdir(parents=True, exist_ok=True)
        lock = FileLock(workspace / "lock", timeout=0)
        lock.acquire()
    except Timeout:
        raise InputError(f"{out}: another run is writing here. Wait for it, or use another folder.") from None
    except OSError as error:
        raise InputError(f"{out}: cannot write here ({error.strerror}). Use another folder.") from None
    try:
        _move_in(ready, out)  # what a run that was killed in its last instant left undone
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        yield draft
        flush(draft)
        for name in OUTPUTS:
            if (out / name).exists() and not (draft / name).exists():
                (draft / f"{name}.gone").touch()
        draft.rename(ready)  # the one step at which the new run takes the old one's place
        _move_in(ready, out)
    finally:
        _move_in(ready, out)
        shutil.rmtree(draft, ignore_errors=True)
        lock.release()


def flush(folder: Path) -> None:
    for path in folder.rglob("*"):
        if path.is_file():
            with path.open("ab") as file:
                os.fsync(file.fileno())


def _move_in(ready: Path, out: Path) -> None:
    """Safe to repeat from any point."""
    if not ready.is_dir():
        return
    for name in OUTPUTS:
        new, old = ready / name, out / name
        if old.exists() and (new.is_dir() or (ready / f"{name}.gone").exists()):
            old.rename(ready / f"{name}.old")
        if new.exists():
            new.replace(old)
    shutil.rmtree(ready)
