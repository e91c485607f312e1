"""Work that a second core does while a run trains."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from ppcf_fed.data.schema import Category
from ppcf_fed.plugins.registry import BUILT_IN
from ppcf_fed.simulation.cohort import Cohort
from ppcf_fed.simulation.scenario.model import Scenario

# Training takes longer than starting a process does from so many categories and bands, or values in all.
FEWEST_CELLS, FEWEST_VALUES = 600, 400_000
BANDS = 32  # of a number
IDLE_SECONDS = 5  # after which the process ends by itself, as it must if the run is killed

Start = Callable[..., Callable[[], Any]]  # takes a function and its arguments; the result is asked for later


@contextmanager
def aside(scenario: Scenario, cohort: Cohort) -> Iterator[Start]:
    """Jobs go to one more process, in order, if that pays. Otherwise each is done when it is asked for."""
    if not _pays(scenario, cohort):
        yield partial
        return
    from joblib.externals.loky import ProcessPoolExecutor

    process = ProcessPoolExecutor(1, timeout=IDLE_SECONDS)
    try:
        yield lambda *job: process.submit(*job).result
    finally:
        process.shutdown(kill_workers=True)


def _pays(scenario: Scenario, cohort: Cohort) -> bool:
    specs = scenario.data.table_schema.specs
    cells = sum(spec.levels if isinstance(spec, Category) else min(spec.levels, BANDS) for spec in specs)
    large = cells >= FEWEST_CELLS or cohort.pooled.size >= FEWEST_VALUES
    if not (large and scenario.runtime == "local" and _built_in(scenario)):
        return False
    from joblib import cpu_count  # slow to import, and a small run trains without it

    return bool(cpu_count() > 1)


def _built_in(scenario: Scenario) -> bool:
    """Another process would not know a class that was registered in this one."""
    synthesizer, classifier = scenario.synthesizer.kind, scenario.classifier.kind
    return synthesizer in BUILT_IN["synthesizers"] and classifier in BUILT_IN["classifiers"]
