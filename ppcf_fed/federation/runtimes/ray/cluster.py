"""Joining a Ray cluster, or starting one that calls nobody and leaves nothing behind."""

import logging
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ppcf_fed import progress
from ppcf_fed.errors import InputError
from ppcf_fed.federation.runtimes.ray.internals import confined, environment
from ppcf_fed.settings import Ray

RETRIES = 5  # of a task whose worker is lost
# No usage report, and no warning about accelerators that we do not use.
SWITCHES = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0"}
QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}


@contextmanager
def cluster(options: Ray) -> Iterator[int]:
    """Connected to Ray for the length of the block. Gives the number of workers to use."""
    if find_spec("ray") is None:
        raise InputError("runtime: Ray is not installed. Install ppcf-fed with its `ray` extra.")
    with ExitStack() as stack:
        with progress.task("Starting Ray", 1):
            stack.enter_context(environment(SWITCHES))
            import ray

            if not ray.is_initialized():  # otherwise the caller's own connection is used, and left open
                if threading.current_thread() is threading.main_thread():
                    stack.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
                # `ray job submit` sets RAY_ADDRESS.
                address = options.address or os.environ.get("RAY_ADDRESS") or "local"
                if address == "local":
                    _embed(options.workers, stack)
                else:
                    _join(address, stack)
        yield options.workers or max(1, int(ray.cluster_resources().get("CPU", 1)))


def _join(address: str, stack: ExitStack) -> None:
    import ray

    stack.callback(ray.shutdown)
    try:
        ray.init(address=address, **QUIET)
    except (ConnectionError, ValueError) as error:
        raise InputError(f"ray.address: no cluster answers at {address} ({error}). Check it.") from None


def _embed(workers: int | None, stack: ExitStack) -> None:
    import ray

    # Ray spills objects, and so patients' rows, to its folder: it is private, and removed at the end.
    home = Path(stack.enter_context(TemporaryDirectory(prefix="ppcf", ignore_cleanup_errors=True)))
    options = stack.enter_context(confined(home))
    stack.callback(ray.shutdown)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
    ray.init(address="local", num_cpus=workers or cores, include_dashboard=False, **options, **QUIET)
