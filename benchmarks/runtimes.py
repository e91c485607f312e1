"""Our in-process runtime beside Flower's simulation, on the same apps: python -m benchmarks.runtimes"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

NODES, ROUNDS, REPEATS = 5, 50, 3


def idle(runtime: str) -> None:
    """Apps that do nothing. Prints when the first round ended, and the time of each later one."""
    from flwr.app import Context, Message, RecordDict
    from flwr.clientapp import ClientApp
    from flwr.serverapp import Grid, ServerApp

    from ppcf_fed.federation.runtimes.flower import address
    from ppcf_fed.federation.runtimes.local import DirectGrid, Nodes

    client, server, ends = ClientApp(), ServerApp(), []
    client.train()(lambda message, _: Message(message.content, reply_to=message))

    @server.main()
    def main(grid: Grid, context: Context) -> None:
        while len(nodes := list(grid.get_node_ids())) < NODES:
            time.sleep(0.01)
        for round_ in range(ROUNDS + 1):
            replies = grid.send_and_receive([address((b"", b""), context.run_id, n, round_) for n in nodes])
            assert sum(reply.has_content() for reply in replies) == NODES
            ends.append(time.time())

    if runtime == "ours":
        nodes = Nodes(client, [Context(1, node, {}, RecordDict(), {}) for node in range(2, 2 + NODES)])
        server(DirectGrid(nodes.contexts, nodes.deliver), Context(1, 1, {}, RecordDict(), {}))
    else:
        _simulate(server, client)
    print(json.dumps([ends[0], (ends[-1] - ends[0]) / ROUNDS]))


def quickstart(runtime: str) -> None:
    """From the scenario to the written release."""
    with TemporaryDirectory() as scratch:
        release = Path(scratch, "release")
        if runtime == "ours":
            from ppcf_fed.release.writing import write_release
            from ppcf_fed.simulation.cohort import load_cohort
            from ppcf_fed.simulation.parties import federate
            from ppcf_fed.simulation.scenario import load_scenario

            scenario = load_scenario("quickstart")
            write_release(release, federate(scenario, load_cohort(scenario).hospitals).release)
        else:
            _simulate(*_configured(scenario="quickstart", release=str(release)))
        assert release.is_dir()


def _configured(**run_config: str) -> tuple[object, object]:
    """The apps of `flwr run`, with the configuration that it would pass them."""
    from dataclasses import replace

    from flwr.clientapp import ClientApp
    from flwr.serverapp import ServerApp

    from ppcf_fed.simulation import flower

    client, server = ClientApp(), ServerApp()

    def answer(message: object, context: object) -> object:
        from ppcf_fed.simulation.flower import client_app

        return client_app(message, replace(context, run_config=run_config))

    client.train()(answer)
    server.main()(lambda grid, context: flower.server_app(grid, replace(context, run_config=run_config)))
    return server, client


def _simulate(server: object, client: object) -> None:
    """Flower's quickest way in: no SuperLink to start, and a core for each worker."""
    from flwr.simulation import run_simulation

    run_simulation(server, client, NODES, backend_config={"client_resources": {"num_cpus": 1, "num_gpus": 0}})


def _time(job: str, runtime: str, environment: dict[str, str]) -> tuple[float, float, str]:
    start = time.time()
    command = [sys.executable, "-m", "benchmarks.runtimes", job, runtime]
    printed = subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout
    return start, time.time(), printed


def compare() -> None:
    figures: dict[str, dict[str, list[float]]] = {"start-up": {}, "a round": {}, "quickstart": {}}
    with TemporaryDirectory() as home:
        # Flower's simulation starts Ray itself, so the switches that keep both offline are set here.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        off = ["FLWR_TELEMETRY_ENABLED", "RAY_USAGE_STATS_ENABLED", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"]
        environment = os.environ | dict.fromkeys(off, "0") | {"HOME": home, "RAY_TMPDIR": home}
        for runtime in ["ours", "flower"] * REPEATS:
            start, _, printed = _time("idle", runtime, environment)
            first_round, round_seconds = json.loads(printed.splitlines()[-1])
            began, ended, _ = _time("quickstart", runtime, environment)
            for name, seconds in zip(
                figures, (first_round - start, round_seconds, ended - began), strict=True
            ):
                figures[name].setdefault(runtime, []).append(seconds)
    for name, times in figures.items():
        ours, flowers = median(times["ours"]), median(times["flower"])
        print(f"{name}: ours {ours:.4g} s, Flower's {flowers:.4g} s, {flowers / ours:.1f} times as fast")


if __name__ == "__main__":
    {"idle": idle, "quickstart": quickstart}[sys.argv[1]](sys.argv[2]) if sys.argv[1:] else compare()
