"""`python -m ppcf_fed.deployment.tethered COMMAND ...` runs an installed command until its input closes.

A parent holds that pipe open, so its children end with it even when it is killed outright.
"""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from importlib.metadata import entry_points

from ppcf_fed.startup import relax_collector

GRACE_SECONDS = 10
SHORTEST_PAUSE = "PPCF_SHORTEST_PAUSE"  # between a SuperNode's calls, in seconds


def _watch() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(GRACE_SECONDS)
    os._exit(1)


def load(command: str) -> Callable[[], int | None]:
    """The function behind an installed command."""
    if command == "flower-supernode":
        from ppcf_fed.federation.runtimes.flower import poll_briskly, refuse_redirects

        refuse_redirects()
        poll_briskly(float(os.environ.get(SHORTEST_PAUSE, "inf")))
    return entry_points(group="console_scripts")[command].load()


if __name__ == "__main__":
    relax_collector()
    threading.Thread(target=_watch, daemon=True).start()
    del sys.argv[0]
    sys.exit(load(sys.argv[0])())
