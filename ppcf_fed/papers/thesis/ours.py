"""The product itself, at its defaults, on the thesis's terms."""

import numpy as np
import torch

from ppcf_fed.data.schema import Codes
from ppcf_fed.explain.answers import answer
from ppcf_fed.explain.query import Query, joined
from ppcf_fed.explain.request import Request
from ppcf_fed.explain.task import Task
from ppcf_fed.papers.thesis.dice import Found
from ppcf_fed.papers.thesis.table import Features
from ppcf_fed.release.model import Release
from ppcf_fed.settings import Privacy
from ppcf_fed.simulation.cohort import Cohort
from ppcf_fed.simulation.scenario.model import Scenario
from ppcf_fed.simulation.shadows import shadow_run


def release(scenario: Scenario, cohort: Cohort) -> Release:
    """Its noise is seeded, so that the run can be repeated."""
    seeded = scenario.model_copy(update={"privacy": Privacy(noise_seed=scenario.seed)})
    return shadow_run(seeded, cohort.hospitals)


def search(task: Task, features: Features, own: Codes, k: int) -> Found:
    """Explanations for either decision, and changing only the thesis's features."""
    request = Request(k=k, fixed=sorted(set(task.schema.predictors) - set(features.columns.tolist())))
    decisions = task.flagged(task.classifier.risk(own))
    parts = []
    for goal in (0, 1):
        asking = np.flatnonzero(decisions != goal)
        owners, rows = answer(Query(task, request, task.schema.rows(own[asking]), own[asking], goal))
        parts.append((asking[owners], rows))
    owners, rows = joined(*parts)
    return Found(features.of(own), torch.tensor(decisions), torch.tensor(owners), features.of(rows))
