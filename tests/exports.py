"""Six made-up hospitals, each of which exports its patients in its own way."""

import numpy as np
import pandas as pd

SCHEMA = {
    "target": "died",
    "positive": "yes",
    "columns": {
        "age": {"range": [18, 100], "decimals": 0, "mutable": False},
        "sex": {"categories": ["F", "M", "other"], "other": "other", "mutable": False},
        "creatinine": {"range": [30, 400], "decimals": 0, "outside": "clip", "missing": True},
        "weight": {"range": [30, 300], "decimals": 1, "unit": "kg"},
        "temperature": {"range": [34, 42], "decimals": 1, "outside": "blank"},
        "smoking": {"categories": ["never", "former", "current"], "missing": True},
        "died": {"categories": ["no", "yes"]},
    },
}


def cohort(count, seed=0):
    random = np.random.default_rng(seed)
    age, creatinine = random.integers(30, 95, count), random.lognormal(4.4, 0.3, count).round()
    log_odds = -2.3 + (age - 62) / 20 + (creatinine - 85) / 60
    return pd.DataFrame(
        {
            "age": age,
            "sex": random.choice(["F", "M"], count, p=[0.55, 0.45]),
            "creatinine": np.where(random.random(count) < 0.1, np.nan, creatinine),
            "weight": random.normal(78, 12, count).round(1),
            "temperature": random.normal(37, 0.6, count).round(1),
            "smoking": random.choice(["never", "former", "current"], count),
            "died": np.where(random.logistic(size=count) < log_odds, "yes", "no"),
        }
    )


def _german(table):
    own = table.assign(creatinine=(table.creatinine / 88.4).round(2), sex=table.sex.map({"M": 1, "F": 2}))
    columns = {"creatinine": {"from": "KREA", "scale": 88.4}, "sex": {"values": {1: "M", 2: "F"}}}
    return own.rename(columns={"creatinine": "KREA"}), columns, {"sep": ";", "decimal": ","}


def _american(table):
    pounds = (table.weight / 0.45359237).round(1).astype(str) + " lb"
    own = table.assign(weight=pounds, temperature=(table.temperature * 1.8 + 32).round(1))
    columns = {
        "weight": {"scale": 0.45359237, "unit": "lb"},
        "temperature": {"scale": 0.5556, "offset": -17.78},
    }
    return own, columns, {}


def _events_only(table):
    own = table.assign(died=table.died.map({"yes": "X", "no": ""}), creatinine=table.creatinine.fillna(999))
    return own, {"died": {"values": {"x": "yes", "": "no"}}, "creatinine": {"values": {999: None}}}, {}


def _without_smoking(table):
    return table.assign(smoking="not asked"), {"smoking": {"recorded": False}}, {"sep": "\t"}


def _own_headings(table):
    own = table.assign(age=table.age * 12).set_axis([f"V{n}" for n in range(7)], axis=1).iloc[:, ::-1]
    columns = {name: {"from": f"V{n}"} for n, name in enumerate(table)}
    return own, columns | {"age": {"from": "V0", "scale": 0.08333}}, {}


def _swapped_codes(table):
    own = table.assign(died=table.died.map({"yes": "no", "no": "yes"})).rename(columns={"died": "survived"})
    return own, {"died": {"from": "survived", "values": {"yes": "no", "no": "yes"}}}, {}


WAYS = [_german, _american, _events_only, _without_smoking, _own_headings, _swapped_codes]


def six_exports(folder, rows=400):
    """Each hospital's clean file, and its own export as an entry of `hospitals.files`, by its name."""
    (folder / "clean").mkdir()
    clean, exports = {}, {}
    for seed, way in enumerate(WAYS):
        name, table = f"site-{seed}", cohort(rows, seed)
        own, columns, style = way(table)
        clean[name], exports[name] = (
            folder / f"clean/{name}.csv",
            {"file": folder / f"{name}.csv", "columns": columns},
        )
        table.assign(smoking=None if way is _without_smoking else table.smoking).to_csv(
            clean[name], index=False
        )
        own.to_csv(exports[name]["file"], index=False, **style)
    return clean, exports
