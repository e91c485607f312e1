"""An interval for any statistic, from the errors that it has in the reruns."""

import logging
from collections.abc import Callable
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from ppcf_fed import progress
from ppcf_fed.errors import InputError
from ppcf_fed.frozen import Floats
from ppcf_fed.inference.replicates import NAMES, Replicates, kept_in
from ppcf_fed.release.frames import to_frame
from ppcf_fed.release.model import Release

Statistic = Callable[[pd.DataFrame], Any]


class Intervals:
    """One release's intervals. The replicates are made or read for the first, and serve all later ones."""

    def __init__(self, release: Release) -> None:
        self._release = release
        self._replicates: Replicates | None = None
        self._folder: Path | None = None

    def of(self, statistic: Statistic, level: float, folder: Path | None, *, shown: bool) -> pd.DataFrame:
        """As `Provider.interval`."""
        if not callable(statistic):
            raise InputError("statistic: give a function of a frame, such as `lambda rows: rows.age.mean()`.")
        if not isinstance(level, Real) or not 0 < level < 1:
            raise InputError(f"level: {level!r} is not between 0 and 1. Write 0.95 for 95%.")
        with progress.shown(shown):
            if folder is not None and folder != self._folder:
                self._replicates, self._folder = kept_in(folder, self._release, self._replicates), folder
            self._replicates = self._replicates or Replicates.of(self._release)
        tables = zip(NAMES, self._replicates.tables, strict=True)
        results = [self._apply(statistic, name, table) for name, table in tables]
        entries = results[0].index
        values = np.array([_aligned(result, entries) for result in results])
        estimate, half = values[0], half_width(values[2::2] - values[1::2], level)
        _tell_of_gaps(values, entries)
        return pd.DataFrame({"estimate": estimate, "low": estimate - half, "high": estimate + half}, entries)

    def _apply(self, statistic: Statistic, name: str, table: Any) -> "pd.Series[float]":
        # A frame of its own each time, as the statistic may change it.
        rows = to_frame(self._release.manifest.table_schema, table.astype(np.int64), self._release.dtypes)
        try:
            result = statistic(rows)
        except Exception as error:
            raise InputError(f"statistic: it failed on {_title(name)} with {error!r}.") from error
        try:
            if isinstance(result, pd.DataFrame):
                result = result.stack(list(range(result.columns.nlevels)), future_stack=True)
            series = pd.Series(result).astype(float)
        except (TypeError, ValueError):
            series = pd.Series()
        if result is None or series.empty:
            kind = type(result).__name__
            raise InputError(
                f"statistic: it gave {kind} on {_title(name)}. Give a number or a Series of numbers."
            )
        return series.where(np.isfinite(series))


def half_width(errors: Floats, level: float) -> Floats:
    """t √(Σ error² / B), for B reruns by row. Bias counts as spread does, so t has B degrees of freedom."""
    return stdtrit(len(errors), (1 + level) / 2) * np.sqrt(np.square(errors).mean(axis=0))


def _aligned(result: "pd.Series[float]", entries: pd.Index) -> Floats:
    """`value_counts` and its like order their entries by the rows, and leave out those that they lack."""
    if result.index.equals(entries):
        return np.asarray(result, float)
    if not result.index.is_unique:
        raise InputError("statistic: its entries differ between tables, and some share a name. Name each.")
    return np.asarray(result.reindex(entries), float)


def _tell_of_gaps(values: Floats, entries: pd.Index) -> None:
    """An entry that some table cannot give has no interval: to leave that table out would hide an error."""
    gaps = np.isnan(values)
    lacking = np.flatnonzero(gaps.any(axis=0))
    if not len(lacking):
        return
    named = f" for {', '.join(map(str, entries[lacking[:5]]))}{', ...' * (len(lacking) > 5)}"
    message = (
        f"statistic: it gave no finite number{named * (len(entries) > 1)} on {gaps.any(axis=1).sum()} of "
        f"{len(values)} tables, the first being {_title(NAMES[gaps.any(axis=1).argmax()])}, so there is no "
        "interval. A group may be too rare: merge it with another, or give an absent category a share of 0."
    )
    if len(lacking) == len(entries):
        raise InputError(message)
    logging.getLogger(__name__).warning(message)


def _title(name: str) -> str:
    return "the release's own rows" if name == NAMES[0] else f"the replicate {Path(name).stem}"
