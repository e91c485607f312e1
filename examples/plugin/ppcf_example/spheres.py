"""Growing spheres (Laugel et al. 2018): try random rows ever further from the patient, until enough win."""

import numpy as np
from numpy.typing import NDArray

from ppcf_fed.plugins import SearchSpace


class Spheres:
    def propose(self, space: SearchSpace) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        random, owners = np.random.default_rng(0), np.zeros(500, np.int64)
        for radius in np.geomspace(0.05, 1, 12):
            others = random.choice(space.population, len(owners))
            nudged = space.start + np.rint(random.normal(0, 3 * radius * others.std(axis=0), others.shape))
            swapped = np.where(random.random(others.shape) < radius, others, space.start)
            rows = space.project(owners, np.where(space.schema.numeric, nudged, swapped))
            if space.wins(owners, rows).sum() >= 5 * space.k:
                break
        return owners, rows
