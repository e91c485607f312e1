"""CPU seconds to read and check a million rows, beside pandas' reading: `python -m benchmarks.reading`."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import repeat

import numpy as np
import pandas as pd

from ppcf_fed.data.readers.tables import read_table
from ppcf_fed.data.schema import Number
from ppcf_fed.simulation.scenario import load_scenario

ROWS = 1_000_000


def seconds(read: Callable[[], object]) -> float:
    return min(repeat(read, timer=time.process_time, repeat=3, number=1))


if __name__ == "__main__":
    data = load_scenario("quickstart").data
    tables = {
        "nhanes": (pd.read_csv(data.train).sample(ROWS, replace=True), data.table_schema.columns),
        "distinct numbers": (
            pd.DataFrame(np.random.default_rng(0).random((ROWS, 3)).round(8), columns=list("abc")),
            dict.fromkeys("abc", Number(range=(0, 1))),
        ),
    }
    with TemporaryDirectory() as scratch:
        for name, (frame, columns) in tables.items():
            frame.to_csv(path := Path(scratch, "table.csv"), index=False)
            ours, theirs = seconds(partial(read_table, path, columns)), seconds(partial(pd.read_csv, path))
            print(f"{name}: {ours:.2f}, and {theirs:.2f} for pandas")
