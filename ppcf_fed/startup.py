"""Tuning for a process that is ours alone: the command, or a Ray worker."""

import atexit
import gc
from functools import cache


@cache
def relax_collector() -> None:
    """Large libraries are millions of objects that never die, and scanning them takes over a second."""
    gc.set_threshold(100_000, 50, 100)
    atexit.register(gc.freeze)
