"""A run's folder. An earlier run stays as it is until the new one has something whole to put there."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ppcf_fed.errors import InputError, writing
from ppcf_fed.release.writing import restrict

OUTPUTS = ("release", "alone", "sweep.csv", "metrics.json", "report.html")
WORKSPACE = ".ppcf"  # also the sign that the outputs beside it are ours to replace
RAYS_COPY = "working_dir_files"  # where Ray unpacks a job's --working-dir
PUBLISHED = "published"  # in a draft whose first part is out already


@contextmanager
def staged(out: Path) -> Iterator[Path]:
    """An empty folder whose content replaces the outputs in `out` if the block succeeds."""
    workspace = out / WORKSPACE
    draft, ready = workspace / "draft", workspace / "ready"
    if RAYS_COPY in out.resolve().parts:
        raise InputError(
            f"{out}: lies in a Ray job's working folder, which Ray deletes. Give an absolute path."
        )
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
        draft.mkdir(mode=0o700)
        with writing(out):
            yield draft
            publish(draft)
    finally:
        _move_in(ready, out)
        shutil.rmtree(draft, ignore_errors=True)
        lock.release()


def publish(draft: Path) -> None:
    """Put what the draft holds so far in the earlier run's place. What it gets later is added to that."""
    out, ready = draft.parents[1], draft.with_name("ready")
    seal(draft)
    for name in OUTPUTS:
        if (out / name).exists() and not (draft / name).exists() and not (draft / PUBLISHED).exists():
            (draft / f"{name}.gone").touch()
    draft.rename(ready)  # the one step at which the new run takes the old one's place
    _move_in(ready, out)
    draft.mkdir(mode=0o700)
    (draft / PUBLISHED).touch()


def seal(folder: Path) -> None:
    """Get a run's files onto the disk, with those that are measured on real rows for their owner alone."""
    for path in folder.rglob("*"):
        if path.is_file():
            with path.open("ab") as file:
                os.fsync(file.fileno())
    for path in folder.glob("*"):
        if path.is_file():
            restrict(path)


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
