"""The same apps on Ray and on Flower's own simulation, in real processes on loopback."""

import os
import re
import shutil
import signal
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import pytest

import ppcf_fed
from ppcf_fed.federation.runtimes.ray.internals import confined
from tests.processes import (
    BIN,
    LOOPBACK,
    addresses_in,
    can_trace,
    family,
    free_port,
    listening,
    offline,
    run_command,
    traced,
    wait_until,
)
from tests.support import files, scenario_for

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="needs /proc"),
    pytest.mark.xdist_group("ray"),
]


@pytest.fixture(scope="module")
def repeatable(table):
    return scenario_for(table, privacy={"noise_seed": 5}, hospitals={"count": 3})


@pytest.fixture(scope="module")
def local_release(repeatable, tmp_path_factory):
    return files(ppcf_fed.run(repeatable, tmp_path_factory.mktemp("local")).folder / "release")


def test_the_adapter_still_reaches_rays_private_settings_and_puts_them_back(tmp_path):
    from ray._private import ray_constants
    from ray._raylet import AuthenticationMode, get_authentication_mode

    def settings():
        return get_authentication_mode(), ray_constants.ENABLE_RAY_CLUSTER, os.environ.get("HOME")

    before = settings()
    with confined(tmp_path):
        assert settings() == (AuthenticationMode.TOKEN, False, str(tmp_path))
    assert settings() == before
    assert "RAY_AUTH_TOKEN" not in os.environ


def test_only_the_adapters_import_the_internals_of_flower_and_ray():
    public = {"flwr.app", "flwr.clientapp", "flwr.serverapp", "ray", "ray.exceptions"}
    users = set()
    for package in ("ppcf_fed", "ppcf_clients", "ppcf_server"):
        for path in Path(import_module(package).__file__).parent.rglob("*.py"):
            modules = re.findall(
                r"^ *(?:from|import) ((?:flwr|ray|unittest)\b[\w.]*)", path.read_text(), re.M
            )
            users |= {(path.parent.name, path.name, name.split(".")[0]) for name in set(modules) - public}
    assert users == {("runtimes", "flower.py", "flwr"), ("ray", "internals.py", "ray")}


def test_ray_gives_the_same_release_and_is_gone_afterwards(repeatable, local_release, tmp_path):
    with family(run_command(tmp_path, repeatable | {"runtime": "ray"})) as run:
        assert run.process.wait() == 0
        wait_until(lambda: not run.alive(), 20)
    assert files(tmp_path / "out/release") == local_release


@pytest.mark.skipif(not can_trace(), reason="needs strace and network namespaces")
def test_a_ray_run_tries_no_address_but_loopback(repeatable, tmp_path, monkeypatch):
    for switch in ("FLWR_TELEMETRY_ENABLED", "FLWR_DISABLE_UPDATE_CHECK"):
        monkeypatch.delenv(switch)  # importing the product set them here, and it must set them there too
    command = run_command(tmp_path, repeatable | {"runtime": "ray"})
    with family([*traced(tmp_path / "trace"), *command]) as run:
        assert run.process.wait() == 0
    assert {"127.0.0.1"} <= addresses_in(tmp_path / "trace") <= LOOPBACK


def test_ray_is_gone_after_ctrl_c(repeatable, tmp_path):
    command = run_command(tmp_path, repeatable | {"runtime": "ray", "sweep": {"repeats": 50}})
    with TemporaryDirectory() as scratch, family(command, TMPDIR=scratch) as run:
        wait_until((tmp_path / "out/runs").exists)
        assert len(run.alive()) > 3
        run.process.send_signal(signal.SIGINT)
        assert run.process.wait() == 130
        wait_until(lambda: not run.alive(), 20)
        assert not list(Path(scratch).glob("ppcf*"))


TWO_NODES = """
import pathlib, sys, time
from ray.cluster_utils import Cluster
cluster = Cluster()
for _ in range(2):
    node = cluster.add_node(num_cpus=1, include_dashboard=False, object_store_memory=10**8)
raylet = node.all_processes["raylet"][0].process.pid
pathlib.Path(sys.argv[1]).write_text(f"{cluster.address} {raylet}")
time.sleep(600)
"""


def test_a_two_node_cluster_finishes_a_sweep_although_a_worker_is_killed(repeatable, table, tmp_path):
    runs, notice = tmp_path / "out/runs", tmp_path / "cluster.txt"
    rows = shutil.copy(table, tmp_path / "rows.csv")
    scenario = repeatable | {"data": repeatable["data"] | {"train": str(rows)}, "sweep": {"repeats": 5}}
    environment, start = offline(tmp_path), [sys.executable, "-c", TWO_NODES, notice]
    with TemporaryDirectory() as scratch, family(start, **environment, RAY_TMPDIR=scratch):
        wait_until(lambda: notice.exists() and notice.read_text())
        address, raylet = notice.read_text().split()
        on_ray = scenario | {"runtime": "ray", "ray": {"address": address}}
        with family(run_command(tmp_path, on_ray), **environment) as run:
            wait_until((tmp_path / "out/.ppcf/draft").exists)
            rows.unlink()  # the workers must not need the driver's disk
            wait_until(lambda: runs.exists() and _is_running_a_task(raylet))
            os.kill(int(raylet), signal.SIGKILL)
            assert len(list(runs.iterdir())) < 5
            assert run.process.wait(300) == 0
    shutil.copy(table, rows)
    expected = ppcf_fed.run(scenario, tmp_path / "local").table
    for ours, theirs in zip(pd.read_csv(tmp_path / "out/sweep.csv").folder, expected.folder, strict=True):
        assert ours != theirs  # a run's name must not be a function of the rows alone
        assert files(tmp_path / "out" / ours / "release") == files(tmp_path / "local" / theirs / "release")


def _is_running_a_task(raylet):
    return (
        b"ray::perform" in subprocess.run(["ps", "-o", "args=", "--ppid", raylet], capture_output=True).stdout
    )


def test_flwr_run_gives_the_same_release(repeatable, local_release, tmp_path):
    port, scenario = free_port(), run_command(tmp_path, repeatable)[2]
    (tmp_path / ".flwr").mkdir()
    connection = f'[superlink.ppcf]\naddress = "127.0.0.1:{port}"\ninsecure = true\n'
    (tmp_path / ".flwr/config.toml").write_text(connection)
    app = shutil.copytree(Path(__file__).parents[2] / "flower-app", tmp_path / "flower-app")
    superlink = [
        BIN / "flower-superlink",
        "--insecure",
        "--simulation",
        "--host",
        "127.0.0.1",
        "--port",
        port,
    ]
    superlink += ["--disable-runtime-dependency-installation"]
    flwr = [BIN / "flwr", "run", app, "ppcf", "--stream", "--federation-config", "num-supernodes=3"]
    flwr += ["--run-config", f"scenario='{scenario}' release='{tmp_path / 'release'}'"]
    with TemporaryDirectory() as scratch, family(superlink, **offline(tmp_path), RAY_TMPDIR=scratch):
        wait_until(lambda: listening(port))
        with family(flwr, **offline(tmp_path)) as run:
            assert run.process.wait(300) == 0
    assert files(tmp_path / "release") == local_release
