"""A membership attack: are the synthetic rows nearer to those who were trained on than to others?"""

from dataclasses import dataclass

import pandas as pd
from scipy.spatial.distance import cdist

from ppcf_fed.plugins import Finding, Stage


@dataclass
class NearestRow:
    candidates: int = 500
    synthetic: int = 5_000

    def run(self, stage: Stage) -> Finding:
        tables = {
            "members": stage.members.head(self.candidates),
            "outsiders": stage.outsiders.head(self.candidates),
            "synthetic": stage.client().sample(self.synthetic),
        }
        points = pd.get_dummies(pd.concat(tables)).astype(float)
        points = ((points - points.mean()) / points.std()).fillna(0)
        distances = (cdist(points.loc[side], points.loc["synthetic"]) for side in ("members", "outsiders"))
        return stage.judge(*(-each.min(axis=1) for each in distances))
