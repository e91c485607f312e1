"""The tables from which every interval of one release is worked out, in memory and as a folder."""

from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ppcf_fed import progress
from ppcf_fed.data.files import read_bytes
from ppcf_fed.data.readers.tables import MAX_BYTES, read_table
from ppcf_fed.data.schema import Codes
from ppcf_fed.errors import InputError
from ppcf_fed.release.frames import write_csv
from ppcf_fed.release.model import CHECKSUMS, MANIFEST, WEIGHTS, Release, checksums

RERUNS = 12
NAMES = [
    "estimate.csv",
    *(f"{kind}-{number}.csv" for number in range(1, RERUNS + 1) for kind in ("population", "rerun")),
]
SOURCE, GUIDE = "release.txt", "README.txt"


@dataclass(frozen=True)
class Replicates:
    """The release's own rows; and for each rerun, its population and the rows that it made."""

    release: Release
    tables: list[NDArray[np.unsignedinteger]]  # in the order of `NAMES`, and in as few bytes as will do

    @classmethod
    def of(cls, release: Release) -> Self:
        """Train again, once for each rerun."""
        from ppcf_fed.inference.reruns import tables  # only this needs torch and Flower

        return cls(release, list(map(_narrow, tables(release, RERUNS))))

    @classmethod
    def read(cls, release: Release, folder: Path) -> Self:
        """What `write` wrote for this release, if nothing in it has changed."""
        remedy = "Run `ppcf replicates` again, into a new folder"

        def content(name: str) -> bytes:
            return read_bytes(folder / name, MAX_BYTES, remedy)

        if content(SOURCE).strip() != release.id.encode():
            raise InputError(f"{folder}: these replicates are of another release. {remedy}.")
        schema, stored, tables = release.manifest.table_schema, content(CHECKSUMS).splitlines(True), []
        for name in NAMES:
            if checksums({name: content(name)}) not in stored:
                raise InputError(f"{folder / name}: it does not match {CHECKSUMS}. {remedy}.")
            tables.append(_narrow(schema.codes(read_table(folder / name, schema.columns))))
        return cls(release, tables)

    def write(self, destination: Path) -> None:
        """As CSV files, with the formula for R and Stata. The folder appears whole, or not at all."""
        from ppcf_fed.release.writing import new_folder  # its ledger's arithmetic is slow to import

        manifest, sums = self.release.manifest, []
        with new_folder(destination, private=manifest.private) as folder, progress.shown(enabled=False):
            for name, table in zip(NAMES, self.tables, strict=True):
                with (folder / name).open("w", encoding="utf-8", newline="") as file:
                    write_csv(file, manifest.table_schema, iter([table.astype(np.int64)]), len(table))
                sums.append(checksums({name: (folder / name).read_bytes()}))
            (folder / CHECKSUMS).write_bytes(b"".join(sums))
            (folder / SOURCE).write_text(f"{self.release.id}\n")
            (folder / GUIDE).write_bytes(files(__package__).joinpath(GUIDE).read_bytes())


def kept_in(folder: Path, release: Release, known: Replicates | None) -> Replicates:
    """The replicates in `folder`. A new or empty one is checked, and then gets them."""
    if (folder / SOURCE).exists():
        return Replicates.read(release, folder)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder}: exists already, and holds no replicates. Name a new folder.")
    if any(
        (parent / MANIFEST).exists() and (parent / WEIGHTS).exists() for parent in folder.resolve().parents
    ):
        raise InputError(f"{folder}: lies inside a release, which must stay as it is. Name a folder outside.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    replicates = known or Replicates.of(release)
    replicates.write(folder)
    return replicates


def _narrow(codes: Codes) -> NDArray[np.unsignedinteger]:
    return codes.astype(np.min_scalar_type(codes.max()))
