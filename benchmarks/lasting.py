"""Whether answers outlast another private run on the same rows, and whether real patients are like them."""

from typing import Any

import numpy as np
import pandas as pd

from benchmarks.datasets import Dataset
from ppcf_fed.data.schema import Codes, Schema
from ppcf_fed.provider import Provider
from ppcf_fed.release.frames import to_frame

BANDS = [0, 0.6, 0.7, 0.8, 0.8999, 0.95, 1]
MARGINS = np.array([0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8])  # of the room beyond the threshold
FEWEST_IN_A_BAND = 50


def strange(schema: Schema, real: Codes, own: Codes, rows: Codes) -> np.ndarray:
    """Rows with a changed number whose residual is outside the central 99% of the real rows' own.

    The regression is on all other columns of the real rows, and shares no code with the product's. It does
    not count if the patient's own residual was outside too.
    """
    frame = to_frame(schema, np.r_[real, own, rows]).drop(columns=schema.target)
    numbers = [name for name, numeric in zip(schema.names, schema.numeric, strict=True) if numeric]
    terms = pd.get_dummies(frame.drop(columns=numbers).astype(str), dtype=float)
    found = np.zeros(len(rows), bool)
    for name in numbers:
        others = frame[numbers].drop(columns=name)
        inputs = np.c_[terms, others.fillna(others.mean()), others.isna(), np.ones(len(frame))].astype(float)
        values = frame[name].to_numpy(float)
        known = np.flatnonzero(~np.isnan(values[: len(real)]))
        residuals = values - inputs @ np.linalg.lstsq(inputs[known], values[known])[0]
        low, high = np.quantile(residuals[known], [0.005, 0.995])
        before, after = np.split(((residuals < low) | (residuals > high))[len(real) :], 2)
        found |= after & ~before & (own != rows)[:, schema.names.index(name)]
    return found


def answers(
    data: Dataset, releases: list[Provider], patients: int, margin: float = 0, **request: Any
) -> pd.DataFrame:
    """Each answer of each release to its flagged test patients, and the share of the others that agree."""
    parts, changed = [], []
    for number, release in enumerate(releases):
        task, schema = release.task, release.task.schema
        own = data.test[~task.wins(data.test)][:patients]
        frame = to_frame(schema, own)
        room = 1 - task.threshold if schema.wanted_decision else task.threshold
        found = release.explain(frame, margin=margin * room, **request).counterfactuals.explode().dropna()
        records = frame.to_dict("records")
        table = pd.DataFrame(
            [records[row] | option["changes"] for row, option in found.items()], columns=frame.columns
        )
        rows, before = schema.codes(release.read(table)), own[found.index]
        rows[:, schema.target_index] = before[:, schema.target_index]
        others = [other.task.wins(rows) for other in releases if other is not release]
        part = pd.DataFrame(list(found), columns=["confidence", "fragile", "limits"]).assign(
            release=number,
            patient=found.index,
            first=~found.index.duplicated(),
            asked=len(own),
            valid=task.wins(rows),
            lasts=np.mean(others, axis=0),
            distance=task.distance(before, rows),
        )
        parts.append(part)
        changed.append((before, rows))
    table = pd.concat(parts, ignore_index=True).astype({"confidence": float, "fragile": bool})
    if not margin:
        table["strange"] = strange(data.schema, data.train, *map(np.concatenate, zip(*changed, strict=True)))
    return table


def report(data: Dataset, releases: list[Provider], patients: int, *, margins: bool = True) -> None:
    found = answers(data, releases, patients)
    asked = sum(min(patients, (~release.task.wins(data.test)).sum()) for release in releases)
    first, sure = found[found["first"]], found[~found.fragile]
    print(
        f"{len(first) / asked:.0%} of {asked} patients answered, {sure['first'].sum() / asked:.0%} at 0.9, "
        f"with {len(found) / len(first):.1f} answers each; {found.valid.mean():.0%} valid; "
        f"{sure.lasts.mean():.1%} of those that state 0.9 last; {first.strange.mean():.1%} of first answers "
        f"are strange, and {first.limits.map(bool).mean():.1%} have a limit"
    )
    bands = found.groupby(pd.cut(found.confidence, BANDS), observed=True)
    table = bands.agg(answers=("lasts", "size"), stated=("confidence", "mean"), lasts=("lasts", "mean"))
    print(table[table.answers >= FEWEST_IN_A_BAND].round(3).T.to_string())
    if not margins:
        return
    flat = [answers(data, releases, patients, margin, k=1, confidence=0) for margin in MARGINS]
    flat = [each for each in flat if len(each) >= FEWEST_IN_A_BAND]
    for name, ours in (("all first answers", first), ("those at 0.9", first[~first.fragile])):
        curve = pd.DataFrame([_beside(ours, each, asked) for each in flat])
        equal = {key: np.interp(ours.lasts.mean(), curve.lasts.cummax(), curve[key]) for key in curve}
        print(
            f"{name}: {ours.lasts.mean():.0%} last, {len(ours) / asked:.0%} answered, "
            f"distance {equal['ours']:.2f}. "
            f"A flat margin: {equal['lasts']:.0%}, {equal['answered']:.0%}, {equal['distance']:.2f}"
        )


def _beside(ours: pd.DataFrame, flat: pd.DataFrame, asked: int) -> dict[str, float]:
    """Distances are for the patients whom both answered."""
    both = ours.merge(flat, on=["release", "patient"])
    return {
        "lasts": flat.lasts.mean(),
        "answered": len(flat) / asked,
        "distance": both.distance_y.mean(),
        "ours": both.distance_x.mean(),
    }
