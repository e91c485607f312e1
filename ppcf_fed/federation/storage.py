"""Files that a party must still have, whole, after a crash."""

import os
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ConfigDict

from ppcf_fed.errors import TrainingError
from ppcf_fed.frozen import Frozen

Record = TypeVar("Record", bound=BaseModel)


class StorageError(TrainingError):
    """A party cannot keep its records, and so must not go on."""


class Stored(Frozen):
    """A record whose JSON can hold bytes."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")


def save(path: Path, content: bytes) -> None:
    """Once this returns the content is on the disk, for its owner alone. Until then the old content is."""
    draft = path.with_name(f".{path.name}.new")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
            file.write(content)
        sync(draft)
        draft.replace(path)
        sync(path.parent)
    except OSError as error:
        raise StorageError(
            f"{path}: cannot be saved ({error.strerror}). Mend that, and start again."
        ) from None


def sync(path: Path) -> None:
    """Wait until the disk has this file, or this folder's list of files."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def restore(kind: type[Record], path: Path) -> Record:
    """A record that was saved, or a `StorageError` if it is missing or damaged."""
    try:
        return kind.model_validate_json(path.read_bytes())
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else "damaged, or from a newer ppcf-fed"
        raise StorageError(f"{path}: cannot be read ({cause}). Restore its latest copy.") from None
