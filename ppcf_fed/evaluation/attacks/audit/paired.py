"""Paired runs from the CSV on: the table may reach the release only through the hospitals' noisy replies."""

from collections import Counter
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from flwr.app import Context, Message

from ppcf_clients.records import store_records
from ppcf_fed.data.schema import Codes
from ppcf_fed.data.visits import Visits
from ppcf_fed.errors import TrainingError
from ppcf_fed.evaluation.attacks.audit.checks import Check, extreme_rows
from ppcf_fed.federation.messages import Enrol, Sum, Task, TrainCritic
from ppcf_fed.federation.transport import Packed
from ppcf_fed.frozen import pack
from ppcf_fed.release.frames import write_csv
from ppcf_fed.simulation.cohort import load_cohort
from ppcf_fed.simulation.scenario import Scenario, load_scenario
from ppcf_fed.simulation.shadows import overheard, shadow_run, tasks_in

Hospitals = dict[str, Visits]
Transcript = list[tuple[str, list[Packed]]]


def paired_checks(scenario: Scenario, rows: Codes, hospitals: int) -> dict[str, Check]:
    """Two runs read very different tables, but after enrolment their hospitals answer from the same rows,
    with the same noise. Any difference between their requests or releases was read from the table itself.
    """
    extremes = extreme_rows(scenario.data.table_schema, np.random.default_rng(scenario.seed))
    with TemporaryDirectory() as scratch:
        first, without_one, other = (
            _from_csv(scenario, table, hospitals, Path(scratch, f"{n}.csv"))
            for n, table in enumerate(
                [rows, rows[1:], np.r_[rows[::3], extremes.repeat(1 + len(rows) // 100, 0)]]
            )
        )
        ours = _transcript(*first, answering=first[1])
        differing = _differences(ours, _transcript(*other, answering=first[1]))
        # A plug-in that draws from a generator of its own differs even from itself, which shows nothing.
        repeatable = not differing or ours == _transcript(*first, answering=first[1])
    before, after = (
        Counter((name, row.tobytes()) for name, visits in cohort.items() for row in visits.codes)
        for _, cohort in (first, without_one)
    )
    moved = (before - after).total() + (after - before).total()
    requests = Check(not differing, len(differing), next(iter(differing), ""))
    split = Check(moved <= 1, max(moved - 1, 0))
    return {"public_requests": requests, "split": split} if repeatable else {"split": split}


def _differences(ours: Transcript, theirs: Transcript) -> list[str]:
    differing = [purpose for (purpose, a), (_, b) in zip(ours, theirs, strict=False) if a != b]
    return differing + ["the number of rounds"] * (len(ours) != len(theirs))


def _from_csv(scenario: Scenario, rows: Codes, hospitals: int, path: Path) -> tuple[Scenario, Hospitals]:
    with path.open("w", encoding="utf-8", newline="") as file:
        write_csv(file, scenario.data.table_schema, iter([rows]), len(rows))
    keys = scenario.model_dump(include={"privacy", "synthesizer", "classifier", "seed"}, exclude_none=True)
    split = scenario.hospitals.split if isinstance(scenario.hospitals.split, str) else "iid"
    keys |= {
        "data": {"train": path, "schema": scenario.data.table_schema.model_dump(exclude_none=True)},
        "hospitals": {"count": hospitals, "split": split},
    }
    loaded = load_scenario(keys, [("privacy.noise_seed", scenario.seed)])
    return loaded, load_cohort(loaded).hospitals


def _transcript(scenario: Scenario, hospitals: Hospitals, answering: Hospitals) -> Transcript:
    """Each round's requests, less the run's random keys, and then the release."""
    transcript = []

    def listen(contexts: list[Context], messages: list[Message], _: list[Message]) -> None:
        tasks = list({id(task): task for task in tasks_in(messages)}.values())
        purpose = "enrolment" if isinstance(tasks[0], Enrol) else tasks[0].purpose
        transcript.append((purpose, [pack(_without_keys(task)) for task in tasks]))
        if isinstance(tasks[0], Enrol):
            for context, rows in zip(contexts, answering.values(), strict=True):
                store_records(context.state, rows)

    with suppress(TrainingError):  # a run that ends early differs from its twin
        release = shadow_run(scenario, hospitals, overheard(listen))
        transcript.append(("the release", [pack(release.manifest), pack(release.model)]))
    return transcript


def _without_keys(task: Task) -> Task:
    if isinstance(task, TrainCritic) and task.average:
        keyless = task.average.model_copy(update={"members": np.zeros(0, np.uint8)})
        return task.model_copy(update={"average": keyless})
    return task.model_copy(update={"members": None}) if isinstance(task, Sum) else task
