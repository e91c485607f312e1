"""A party's folder, and the YAML files in it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from ppcf_fed.data.documents import Document, read_document
from ppcf_fed.errors import InputError
from ppcf_fed.federation.storage import save
from ppcf_fed.frozen import Frozen, Record


def create(folder: Path, files: Mapping[str, bytes]) -> None:
    """Never over an earlier folder, whose keys and ledger could not be made again."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: cannot make this folder ({error.strerror}). Name another.") from None
    if present := [name for name in files if (folder / name).exists()]:
        raise InputError(f"{folder}: holds a {present[0]} already. Name a new folder.")
    for name, content in files.items():
        save(folder / name, content)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other processes from the folder, for the length of the block."""
    try:
        lock = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"{folder}: another ppcf is running on this folder. Stop it first.") from None
    with lock:
        yield


def read(kind: type[Record], path: Path) -> Record:
    """A YAML file as a checked record."""
    return read_document(path).validate(kind)


def from_options(kind: type[Record], source: str, **options: Any) -> Record:
    """A record from a command's options, with faults worded as a file's are."""
    return Document(source, options).validate(kind)


def as_yaml(record: Frozen, heading: str) -> bytes:
    """The keys that were set, under a comment."""
    tree = record.model_dump(mode="json", exclude_unset=True)
    text = yaml.safe_dump(tree, sort_keys=False, allow_unicode=True, width=1_000)
    return f"# {heading}\n{text}".encode()
