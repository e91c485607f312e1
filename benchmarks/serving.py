"""What the command and HTTP add to a Python call, and 50 clients at once.

python -m benchmarks.serving RELEASE PATIENTS.csv
"""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

import ppcf_fed
from ppcf_fed.serving.keys import Keys

CLIENTS = 50
PPCF = [sys.executable, "-m", "ppcf_fed"]


def milliseconds(work: Callable[..., object], *arguments: Any, **options: Any) -> float:
    start = time.perf_counter()
    work(*arguments, **options)
    return 1e3 * (time.perf_counter() - start)


class Client:
    def __init__(self, address: str, key: str) -> None:
        self._connection, self._headers = HTTPConnection(address), {"Authorization": f"Bearer {key}"}

    def ask(self, path: str, patients: list[dict[str, Any]]) -> Any:
        self._connection.request("POST", path, json.dumps({"patients": patients}).encode(), self._headers)
        return json.load(self._connection.getresponse()).get("results")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release")
    parser.add_argument("patients")
    parser.add_argument("--seconds", type=float, default=60)
    options = parser.parse_args()
    provider, frame = ppcf_fed.load(options.release), pd.read_csv(options.patients)
    frame = frame[provider.predict(frame).decision != provider.task.schema.wanted_decision]
    frame = frame.sample(1_000, replace=True, random_state=0)
    records = json.loads(frame.to_json(orient="records"))
    expected = [[explanation.as_dict() | {"row": 0}] for explanation in provider.explanations(frame)]
    with TemporaryDirectory() as scratch:
        table, keys = Path(scratch, "patients.csv"), Path(scratch, "keys.db")
        key = Keys(keys, create=True).add("benchmark", 10**9, 10**9)
        serve = [*PPCF, "serve", options.release, "--port", "0", "--keys", str(keys)]
        with subprocess.Popen(serve, stderr=subprocess.PIPE, text=True) as server:
            assert server.stderr
            address = server.stderr.readline().split("/")[2]
            try:
                client = Client(address, key)
                for name, call in (("explain", provider.explain), ("predict", provider.predict)):
                    for size, repeats in ((1, 300), (1_000, 5)):
                        parts = [slice(i % (1_001 - size), i % (1_001 - size) + size) for i in range(repeats)]
                        pairs = [
                            (
                                milliseconds(call, frame[part]),
                                milliseconds(client.ask, f"/{name}", records[part]),
                            )
                            for part in parts
                        ]
                        python, http = map(median, zip(*pairs, strict=True))
                        frame[:size].to_csv(table, index=False)
                        command = [*PPCF, name, options.release, str(table)]
                        whole = median(milliseconds(subprocess.check_output, command) for _ in range(5))
                        print(
                            f"{name} {size:,}, ms: Python {python:.2f}, HTTP {http:.2f}, command {whole:.0f}"
                        )
                _load(lambda: Client(address, key), records, expected, options.seconds)
            finally:
                server.terminate()


def _load(connect: Callable[[], Client], records: list[Any], expected: list[Any], seconds: float) -> None:
    deadline = time.monotonic() + seconds

    def keep_asking(patient: int) -> list[bool]:
        client, right = connect(), []
        while time.monotonic() < deadline:
            patient = (patient + CLIENTS) % len(records)
            right.append(client.ask("/explain", [records[patient]]) == expected[patient])
        return right

    with ThreadPoolExecutor(CLIENTS) as pool:
        right = [outcome for outcomes in pool.map(keep_asking, range(CLIENTS)) for outcome in outcomes]
    print(
        f"{CLIENTS} clients for {seconds:g} s: {len(right):,} requests, {right.count(False)} failed or wrong"
    )


if __name__ == "__main__":
    main()
