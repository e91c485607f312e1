"""The protocol, run again on made-up cohorts. No patient is in them, so nothing is spent."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from pydantic import ValidationError

from ppcf_fed import progress
from ppcf_fed.data.schema import Codes
from ppcf_fed.errors import InputError
from ppcf_fed.inference.populations import perturbed
from ppcf_fed.release.model import Manifest, Release
from ppcf_fed.release.procedure import trained_alike
from ppcf_fed.release.sampling import sample_batches
from ppcf_fed.simulation.parties import federate
from ppcf_fed.simulation.scenario.model import Setup

ROWS_PER_PATIENT, FEWEST_ROWS, MOST_ROWS = 4, 20_000, 200_000  # of each table
MOST_PATIENTS = 10_000_000


def tables(release: Release, reruns: int) -> Iterator[Codes]:
    """The release's own rows, and then for each rerun its population and the rows of its release."""
    with trained_alike(release) as keys:
        yield from _tables(release, _setup(release.manifest, keys), reruns)


def _tables(release: Release, setup: Setup, reruns: int) -> Iterator[Codes]:
    manifest = release.manifest
    assert manifest.procedure and manifest.patients
    random = np.random.default_rng(int(release.id, 16))
    size = table_rows(manifest.patients)

    def seed() -> int:
        return int(random.integers(2**31))

    def sample(source: Release) -> Codes:
        return np.concatenate(list(sample_batches(source, size, seed(), {})))

    yield sample(release)
    with progress.task(f"Training again on {reruns} made-up cohorts", reruns) as advance:
        for _ in range(reruns):
            population = perturbed(release, sample(release), random)
            cohort = random.choice(population, manifest.patients)
            hospitals = dict(
                zip(setup.hospitals.names, np.array_split(cohort, len(setup.hospitals.names)), strict=True)
            )
            with progress.shown(enabled=False):
                rerun = federate(setup.model_copy(update={"seed": seed()}), hospitals).release
            yield population
            yield sample(rerun)
            advance(1)


def table_rows(patients: int) -> int:
    """Enough that drawing them adds little to the error of sampling the patients."""
    return min(max(ROWS_PER_PATIENT * patients, FEWEST_ROWS), MOST_ROWS)


def _setup(manifest: Manifest, alike: dict[str, Any]) -> Setup:
    """The run that the manifest records. Its noise is seeded, so that a release always gets one answer."""
    procedure = manifest.procedure
    if procedure is None or manifest.patients is None:
        raise InputError(
            "This release is of an earlier version, which recorded neither its number of patients nor its "
            "settings, so it can give no interval. Only a new run can, and that spends budget again."
        )
    if manifest.patients > MOST_PATIENTS:
        raise InputError(f"Intervals are for releases of up to {MOST_PATIENTS:,} patients.")
    privacy = alike["privacy"] | {"hospitals_per_patient": procedure.hospitals_per_patient, "noise_seed": 0}
    keys = alike | {
        "data": {"schema": manifest.table_schema, "train": "made-up"},  # which is never opened
        "hospitals": {"count": procedure.hospitals},
        "privacy": privacy,
    }
    try:
        return Setup.model_validate(keys)
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, fault["loc"]))
        raise InputError(f"The release's settings cannot be run here. {where}: {fault['msg']}") from None
