"""Writing a release: its folder appears whole, or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from ppcf_fed.errors import InputError, writing
from ppcf_fed.release.frames import write_csv
from ppcf_fed.release.model import CHECKSUMS, Release, checksums
from ppcf_fed.release.sampling import sample_batches
from ppcf_fed.release.spending import Spending
from ppcf_fed.release.summary import summary

SYNTHETIC = "synthetic.csv"


def write_release(destination: Path, release: Release) -> None:
    """`destination` must be new or empty. A release that is not private is for its owner's eyes alone."""
    manifest, checked = release.manifest, {**release.files, **release.records}
    if destination.exists() and (not destination.is_dir() or any(destination.iterdir())):
        raise InputError(f"{destination}: exists already, and may hold another release. Name a new folder.")
    page = summary(manifest, Spending.of_release(release)).encode()
    with new_folder(destination, private=manifest.private) as folder:
        for name, content in {**checked, CHECKSUMS: checksums(checked), "summary.txt": page}.items():
            (folder / name).write_bytes(content)
        with (folder / SYNTHETIC).open("w", encoding="utf-8", newline="") as file:
            batches = sample_batches(release, manifest.rows, manifest.seed, {})
            write_csv(file, manifest.table_schema, batches, manifest.rows)


@contextmanager
def new_folder(destination: Path, *, private: bool) -> Iterator[Path]:
    """A folder to fill, which becomes `destination` once the block has ended well."""
    with writing(destination):
        destination.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=destination.parent, prefix=".") as scratch:
            folder = Path(scratch, "release")
            folder.mkdir()
            yield folder
            if not private:
                restrict(folder)
            folder.rename(destination)


def restrict(path: Path) -> None:
    """Make a file, or a folder with all in it, readable by its owner alone."""
    for part in (path, *path.rglob("*")):
        part.chmod(0o700 if part.is_dir() else 0o600)
