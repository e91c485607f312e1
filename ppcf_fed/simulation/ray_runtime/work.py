"""What runs on Ray. Rows and results travel through Ray, so its workers need share no disk."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

import ray
from flwr.app import Context, Message
from ray.exceptions import RayError
from threadpoolctl import threadpool_limits

from ppcf_fed.errors import TrainingError
from ppcf_fed.federation.runtimes.local import Deliver, Nodes
from ppcf_fed.federation.runtimes.ray.cluster import RETRIES
from ppcf_fed.simulation.cohort import Tables
from ppcf_fed.simulation.jobs import Files, Job, Outcome, perform
from ppcf_fed.simulation.scenario import Scenario
from ppcf_fed.startup import relax_collector


class _Ward:
    """An actor that keeps some of the hospitals."""

    def __init__(self, contexts: list[Context]) -> None:
        from ppcf_clients.app import app

        threadpool_limits(1)
        self._nodes = Nodes(app, contexts)

    def deliver(self, messages: list[Message]) -> list[Message]:
        return self._nodes.deliver(messages)


@contextmanager
def in_actors(workers: int, contexts: list[Context]) -> Iterator[Deliver]:
    count = min(workers, len(contexts))
    ward_of = {context.node_id: position % count for position, context in enumerate(contexts)}
    # They reserve no core, so that they cannot wait for ever for one another's.
    ward: Any = ray.remote(num_cpus=0, scheduling_strategy="SPREAD")(_Ward)
    wards = [ward.remote(contexts[first::count]) for first in range(count)]

    def deliver(messages: list[Message]) -> list[Message]:
        batches: list[list[Message]] = [[] for _ in wards]
        for message in messages:
            batches[ward_of[message.metadata.dst_node_id]].append(message)
        try:
            replies = ray.get([actor.deliver.remote(b) for actor, b in zip(wards, batches, strict=True)])
        except RayError as error:
            raise TrainingError(f"Ray lost a worker, and its hospitals. Run again. {error}") from None
        return [reply for batch in replies for reply in batch]

    try:
        yield deliver
    finally:
        for actor in wards:
            ray.kill(actor)


def perform_in_worker(scenario: Scenario, tables: Tables, twins_files: Files) -> Outcome:
    relax_collector()
    return perform(scenario, tables, twins_files)


def as_tasks(workers: int, jobs: list[Job]) -> Iterator[tuple[Job, Outcome]]:
    """Each job's outcome, as it finishes. Ray redoes the job of a worker that is lost."""
    task: Any = ray.remote(num_cpus=1, max_retries=RETRIES)(perform_in_worker)
    distinct = {id(job.tables): job.tables for job in jobs}
    tables = {key: ray.put(table) for key, table in distinct.items()}
    waiting, running = iter(jobs), dict[Any, Job]()
    while True:
        for job in islice(waiting, workers - len(running)):
            running[task.remote(job.scenario, tables[id(job.tables)], job.twins_files())] = job
        if not running:
            return
        (done,), _ = ray.wait(list(running))
        try:
            outcome: Outcome = ray.get(done)
        except RayError as error:
            outcome = f"{type(error).__name__}: {str(error).strip().splitlines()[-1]}"
        yield running.pop(done), outcome
