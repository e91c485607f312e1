"""Child processes that never outlive their parent."""

import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ppcf_fed.deployment.keys import LOOPBACK

Process = subprocess.Popen[bytes]

STOP_SECONDS = 15


@contextmanager
def running(log: Path, *command: object, **environment: str) -> Iterator[Process]:
    """An installed command, which is stopped when the block ends."""
    arguments = [sys.executable, "-P", "-m", "ppcf_fed.deployment.tethered", *map(str, command)]
    with log.open("wb") as output:
        process = subprocess.Popen(
            arguments,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            env=os.environ | environment,
            start_new_session=True,  # Ctrl-C reaches the parent alone, which stops its children in order
        )
    try:
        yield process
    finally:
        ask_to_stop(process)
        try:
            process.wait(STOP_SECONDS)
        finally:
            process.kill()
            process.wait()


def ask_to_stop(process: Process) -> None:
    """Close its input, at which it stops itself."""
    assert process.stdin
    process.stdin.close()


def free_port() -> int:
    """A loopback port that nothing holds at this moment."""
    with socket.create_server((LOOPBACK, 0)) as server:
        return int(server.getsockname()[1])


def bypass_proxy_for_loopback() -> None:
    """Flower's HTTP clients would send even these calls to the proxy that the environment names."""
    listed = os.environ.get("no_proxy", os.environ.get("NO_PROXY", ""))
    if listed != "*" and LOOPBACK not in listed.split(","):
        os.environ["no_proxy"] = f"{listed},{LOOPBACK}".lstrip(",")


def last_words(log: Path) -> str:
    """The end of a log, for an error message."""
    return "\n".join(log.read_text(errors="replace").strip().splitlines()[-8:])
