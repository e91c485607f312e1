"""An attack's shadow runs as Ray tasks."""

from collections.abc import Callable, Iterator
from typing import Any

import ray
from ray.exceptions import RayError

from ppcf_fed.errors import TrainingError
from ppcf_fed.federation.runtimes.ray.cluster import RETRIES
from ppcf_fed.startup import relax_collector
from ppcf_fed.threads import one_thread


def spread(work: Callable[..., Any], calls: list[tuple[Any, ...]]) -> Iterator[Any]:
    """`work` for each call, as tasks, in order. A run of a sweep lends its core while it waits for them."""
    task: Any = ray.remote(num_cpus=1, max_retries=RETRIES)(_on_one_thread)
    try:
        yield from map(ray.get, [task.remote(work, *call) for call in calls])
    except RayError as error:
        raise TrainingError(f"A shadow run failed: {str(error).strip().splitlines()[-1]}") from None


def _on_one_thread(work: Callable[..., Any], *arguments: Any) -> Any:
    relax_collector()
    with one_thread():
        return work(*arguments)
