"""Writing a release: its folder appears whole, or not at all."""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from ppcf_fed.frozen import pack
from ppcf_fed.release.frames import write_csv
from ppcf_fed.release.model import LAYOUT, MANIFEST, WEIGHTS, Release
from ppcf_fed.release.sampling import sample_batches
from ppcf_fed.release.spending import LEDGER, Spending
from ppcf_fed.release.summary import summary

SYNTHETIC = "synthetic.csv"


def write_release(
    destination: Path,
    release: Release,
    spending: Spending,
    rows: int,
    seed: int,
    extras: Mapping[str, bytes] = {},
) -> None:
    layout, weights = pack(release.model)
    files = {
        MANIFEST: release.manifest.model_dump_json(indent=2).encode(),
        LEDGER: spending.model_dump_json(indent=2).encode(),
        LAYOUT: layout,
        WEIGHTS: weights,
        "summary.txt": summary(release.manifest, spending).encode(),
        **extras,
    }
    destination.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=destination.parent, prefix=".") as scratch:
        folder = Path(scratch, "release")
        folder.mkdir()
        for name, content in files.items():
            (folder / name).write_bytes(content)
        with (folder / SYNTHETIC).open("w", encoding="utf-8", newline="") as file:
            write_csv(file, release.manifest.table_schema, sample_batches(release, rows, seed, {}), rows)
        folder.rename(destination)
