"""Starting real processes, and finding again only those that a test started."""

import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from signal import SIG_DFL, SIGINT, SIGKILL, signal
from uuid import uuid4

import yaml

BIN = Path(sys.executable).parent
LOOPBACK = {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
ISOLATED = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def can_trace():
    tools = all(map(shutil.which, ["strace", "unshare", "ip"]))
    return tools and subprocess.run([*ISOLATED, "strace", "true"], capture_output=True).returncode == 0


def traced(trace):
    """What goes before a command, to run it with loopback as its only network and record each address."""
    calls = "trace=connect,bind,sendto,sendmsg,sendmmsg"
    return [*ISOLATED, "strace", "--follow-forks", "--seccomp-bpf", "-e", calls, "-o", trace]


def addresses_in(trace):
    return set(re.findall(r'inet_(?:addr\(|pton\(AF_INET6, )"([^"]+)"', trace.read_text(errors="replace")))


def wait_until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def offline(home):
    """The switches for a Ray or a Flower that is not started by the product."""
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    return {
        "HOME": str(home),
        "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "FLWR_TELEMETRY_ENABLED": "0",
        "FLWR_DISABLE_UPDATE_CHECK": "1",
    }


def run_command(folder, scenario):
    (folder / "scenario.yaml").write_text(yaml.safe_dump(scenario, sort_keys=False))
    return [BIN / "ppcf", "run", folder / "scenario.yaml", "--out", folder / "out"]


class Family:
    """A process and all that descend from it, known by a mark in their environment."""

    def __init__(self, command, environment):
        self._mark = uuid4().hex
        # SPT_NOENV keeps Ray's process titles from overwriting the environment.
        environment = os.environ | environment | {"PPCF_TEST_FAMILY": self._mark, "SPT_NOENV": "1"}
        # A background job inherits an ignored Ctrl-C, which a user's terminal would not.
        heed = partial(signal, SIGINT, SIG_DFL)
        self.process = subprocess.Popen(list(map(str, command)), env=environment, preexec_fn=heed)

    def alive(self):
        found = []
        for path in Path("/proc").glob("[0-9]*/environ"):
            with suppress(OSError):
                if self._mark.encode() in path.read_bytes():
                    found.append(int(path.parent.name))
        return found

    def kill(self):
        while members := self.alive():
            for pid in members:
                with suppress(ProcessLookupError):
                    os.kill(pid, SIGKILL)
        self.process.wait()


@contextmanager
def family(command, **environment):
    started = Family(command, environment)
    try:
        yield started
    finally:
        started.kill()
