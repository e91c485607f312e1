"""A benchmark's table: a folder with train.csv, test.csv and columns.yaml."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ppcf_fed.data.documents import read_document
from ppcf_fed.data.readers.tables import read_table
from ppcf_fed.data.schema import Codes, Schema

DELTA = 1e-5
SCORED_ROWS = 20_000


@dataclass(frozen=True)
class Dataset:
    folder: Path
    schema: Schema
    train: Codes
    test: Codes

    @property
    def name(self) -> str:
        return self.folder.name

    def scenario(self, epsilon: float, seed: int) -> dict[str, Any]:
        files = {"train": "train.csv", "test": "test.csv", "schema": "columns.yaml"}
        return {
            "data": {key: self.folder / name for key, name in files.items()},
            "privacy": {"epsilon": epsilon, "delta": DELTA},
            "synthesizer": {"rows": SCORED_ROWS},
            "seed": seed,
        }


def load_dataset(folder: Path) -> Dataset:
    schema = read_document(folder / "columns.yaml").validate(Schema)
    train, test = (
        schema.codes(read_table(folder / name, schema.columns)) for name in ("train.csv", "test.csv")
    )
    return Dataset(folder.absolute(), schema, train, test)
