"""Rules that nobody declared: python -m benchmarks.rules [FOLDER ...]

A folder has train.csv and columns.yaml, and may have with-rules.yaml, which declares the true rules for
scoring alone. With no folder, made-up tables are used. Each line is one run at ε = 1 with five hospitals.
"""

import logging
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import ppcf_fed
from ppcf_fed.data.documents import read_document
from ppcf_fed.data.readers.tables import read_frame
from ppcf_fed.data.rules.book import Rulebook
from ppcf_fed.data.schema import Schema
from ppcf_fed.release.sampling import sample_batches
from ppcf_fed.release.spending import Spending

RUNS = 3
PATIENTS, SCORED_ROWS = 5_000, 20_000
Case = tuple[str, pd.DataFrame, Schema, Rulebook]


def made_up() -> Iterator[Case]:
    """Tables of one kind of rule each, and one whose rules 4% of the rows break."""
    random = np.random.default_rng(3)
    age, health = random.integers(20, 90, PATIENTS), random.random(PATIENTS) ** 0.5

    def case(name: str, rules: list[str], **columns: Any) -> Case:
        ill = np.where(random.logistic(size=PATIENTS) < (age - 75) / 20, "yes", "no")
        frame = pd.DataFrame({"age": age, **columns, "ill": ill})
        specs = {column: _generous(frame[column]) for column in frame}
        schema = Schema.model_validate({"target": "ill", "positive": "yes", "columns": specs})
        return name, frame, schema, Rulebook(schema.columns, rules)

    eye, verbal, motor = (1 + random.binomial(steps, health) for steps in (3, 4, 5))
    drugs, ward, labs = (random.lognormal(mean, 0.6, PATIENTS).round() for mean in (5, 6, 4))
    parts = {"eye": eye, "verbal": verbal, "motor": motor, "drugs": drugs, "ward": ward, "labs": labs}
    rules = ["gcs == eye + verbal + motor", "bill == drugs + ward + labs"]
    yield case("sums", rules, bill=drugs + ward + labs, **parts, gcs=eye + verbal + motor)

    sbp, height = random.normal(132, 18, PATIENTS).round(), random.normal(1.7, 0.09, PATIENTS)
    dbp, bmi = (0.45 * sbp + random.normal(20, 8, PATIENTS)).round(), random.lognormal(3.3, 0.18, PATIENTS)
    measures = {"sbp": sbp, "dbp": dbp, "height": height.round(2), "weight": (bmi * height**2).round()}
    rules = ["abs(map - (sbp + 2 * dbp) / 3) < 1", "pp == sbp - dbp", "abs(q - weight / height ** 2) < 1"]
    yield case("formulas", rules, **measures, map=((sbp + 2 * dbp) / 3).round(), pp=sbp - dbp, q=bmi.round(1))

    group, payer = (
        random.choice(len(p), PATIENTS, p=p) for p in ([0.5, 0.2, 0.15, 0.1, 0.05], [0.5, 0.3, 0.2])
    )
    flags = {name: (group == at) * 1 for at, name in enumerate("abcde")}
    flags |= {f"payer_{at}": (payer == at) * 1 for at in range(3)}
    yield case("one-hot", ["a + b + c + d + e == 1", "payer_0 + payer_1 + payer_2 == 1"], **flags)

    build = np.array(["normal", "over", "obese"])[np.digitize(bmi.round(1), [25, 30])]
    rules = ["high == (sbp >= 140)", "old == (age > 70)", "(build == 'obese') == (bmi >= 30)"]
    yield case(
        "flags", rules, sbp=sbp, high=(sbp >= 140) * 1, old=(age > 70) * 1, bmi=bmi.round(1), build=build
    )

    flaws, stay = random.random((5, PATIENTS)) < 0.04, random.geometric(1 / 6, PATIENTS)
    code, doses = random.integers(8, size=PATIENTS), random.choice([5, 10, 20, 40], PATIENTS)
    near = {"sbp": sbp, "high": ((sbp >= 140) ^ flaws[0]) * 1, "stay": stay, "both": stay + age + flaws[1]}
    near |= {"icu": np.where(flaws[2], stay + 1, random.binomial(stay, 0.4)), "code": code.astype(str)}
    near |= {"unit": ((code + flaws[3]) % 4).astype(str), "dose": np.where(flaws[4], age, doses)}
    yield case("near misses", [], **near)


def _generous(values: "pd.Series[Any]") -> dict[str, Any]:
    if values.dtype.kind not in "if":
        return {"categories": sorted(set(values))}
    decimals = next(places for places in range(3) if np.allclose(values, values.round(places)))
    return {"range": [0, 1 if values.max() == 1 else np.ceil(1.5 * values.max())], "decimals": decimals}


def in_folder(folder: Path) -> Case:
    """A real table."""
    schema, truth = read_document(folder / "columns.yaml").validate(Schema), folder / "with-rules.yaml"
    frame = pd.read_csv(folder / "train.csv", dtype=str, keep_default_na=False)
    return (
        folder.name,
        frame,
        schema,
        (read_document(truth).validate(Schema) if truth.exists() else schema).rulebook,
    )


def main() -> None:
    """Prints what was found, the real rows that break it, and the synthetic ones that break a true rule."""
    logging.disable()
    print(f"{'table':<14} found  budget  real rows  worst rule  synthetic rows  true rules kept")
    for name, frame, schema, truth in map(in_folder, map(Path, sys.argv[1:])) if sys.argv[1:] else made_up():
        real = schema.codes(read_frame(frame, schema.columns))
        for seed in range(RUNS):
            settings = {"hospitals.count": 5, "seed": seed, "privacy.noise_seed": seed}
            release = ppcf_fed.fit(frame, schema, epsilon=1, settings=settings).release
            spent = Spending.of_release(release).shares().get("rules", 0)
            ours = release.rules.broken(real)
            theirs = truth.broken(next(sample_batches(release, SCORED_ROWS, seed, {})))
            print(
                f"{name:<14} {len(release.manifest.found_rules):5} "
                f"{spent:7.1%} {ours.any(axis=1).mean():10.2%} "
                f"{ours.mean(axis=0).max(initial=0):11.2%} {theirs.any(axis=1).mean():15.2%} "
                f"{(theirs.mean(axis=0) < 0.005).sum():10} of {len(truth.rules)}",
                flush=True,
            )


if __name__ == "__main__":
    main()
