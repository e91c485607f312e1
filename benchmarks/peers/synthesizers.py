"""SmartNoise's DP-CTGAN, MST and AIM and dpmm's AIM, with equal-width bins or our private encoding."""

import os
import resource
import subprocess
import venv
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.datasets import DELTA, SCORED_ROWS, Dataset
from ppcf_clients.app import app
from ppcf_fed.data.schema import Category, Codes, Number
from ppcf_fed.federation.runtimes.local import DirectGrid, Nodes
from ppcf_fed.frozen import Floats
from ppcf_fed.models.encoding import Cells, Encoding
from ppcf_fed.privacy import accounting
from ppcf_fed.simulation.nodes import RUN_ID, hospital_contexts
from ppcf_fed.simulation.scenario import load_scenario
from ppcf_server.ctgan.encoder import encode, equal_width
from ppcf_server.ctgan.wide import merge_cells
from ppcf_server.federation import Federation
from ppcf_server.oracle import MarginalOracle

HERE = Path(__file__).parent
METHODS = ["dpctgan", *(f"{tool}{end}" for tool in ("mst", "aim", "aim-dpmm") for end in ("", "+encoding"))]
EQUAL_BINS = 16
PRIVATE_BINS = 10
ENCODING_SHARE = 0.15


def synthesize(
    method: str, dataset: Dataset, epsilon: float, seed: int, environments: Path, cpu_limit: int
) -> tuple[Codes | None, float]:
    """The peer's rows, or None if it ran out of time, and the CPU seconds that it took."""
    tool, _, private = method.partition("+")
    encoding = equal_width(dataset.schema, EQUAL_BINS)
    if private:
        encoding, epsilon = _private_encoding(dataset, epsilon, seed)
    specs, random = dataset.schema.specs, np.random.default_rng(seed)
    scaled = [i for i, spec in enumerate(specs) if tool == "dpctgan" and isinstance(spec, Number)]
    columns = [
        cells.encode(column).astype(float) for cells, column in zip(encoding, dataset.train.T, strict=True)
    ]
    sizes = [0 if index in scaled else cells.size for index, cells in enumerate(encoding)]
    flags = {}  # a GAN sees a number as a fraction of its range, with a column that says if it is blank
    for index in scaled:
        blank = dataset.train[:, index] == specs[index].levels
        columns[index] = np.where(blank, 0.5, dataset.train[:, index] / max(specs[index].levels - 1, 1))
        if specs[index].missing:
            flags[index] = len(columns)
            columns.append(blank)
            sizes.append(2)
    values, seconds = _call(tool, np.array(columns).T, sizes, epsilon, environments, cpu_limit)
    if values is None:
        return None, seconds
    codes = np.empty((len(values), len(specs)), np.int64)
    for index, (spec, cells) in enumerate(zip(specs, encoding, strict=True)):
        if index not in scaled:
            codes[:, index] = cells.decode(values[:, index].astype(int), random)
            continue
        codes[:, index] = np.rint(values[:, index].clip(0, 1) * (spec.levels - 1))
        if index in flags:
            codes[values[:, flags[index]] == 1, index] = spec.levels
    return codes, seconds


def _private_encoding(dataset: Dataset, epsilon: float, seed: int) -> tuple[Encoding, float]:
    """Our encoding, made by a central curator, and the ε that it leaves for the peer's own zCDP."""
    scenario = load_scenario(dataset.scenario(epsilon, seed))
    nodes = Nodes(app, hospital_contexts(scenario, {"curator": dataset.train}))
    grid = DirectGrid(nodes.contexts, nodes.deliver)
    federation = Federation(grid, RUN_ID, scenario.training(1), lambda _: None)
    federation.enrol()
    oracle = MarginalOracle(federation)
    oracle.count(0.005)
    fine, _ = encode(oracle, dataset.schema, ENCODING_SHARE)
    encoding = []
    for spec, cells in zip(dataset.schema.specs, fine, strict=True):
        groups = (
            np.arange(cells.size) if isinstance(spec, Category) else merge_cells(spec, cells, PRIVATE_BINS)
        )
        edges = cells.edges[np.r_[0, np.flatnonzero(np.diff(groups)) + 1, cells.size]]
        encoding.append(Cells(edges=edges, density=cells.density))
    order = accounting.best_order(epsilon, DELTA)
    rho = (epsilon - accounting.renyi_overhead(order, DELTA)) / order
    rho -= sum(0.5 / charge.noise_multiplier**2 for charge in federation.charges["curator"])
    return tuple(encoding), accounting.fixed_plan_epsilon((2 * rho) ** -0.5, 1, 1, DELTA)


def _call(
    tool: str, values: Floats, sizes: list[int], epsilon: float, environments: Path, cpu_limit: int
) -> tuple[Floats | None, float]:
    python = _environment(environments, "dpmm" if tool == "aim-dpmm" else "smartnoise")
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    with TemporaryDirectory() as folder:
        job, out = Path(folder, "job.npz"), Path(folder, "out.npy")
        np.savez(job, values=values, sizes=sizes)
        done = subprocess.run(
            [python, HERE / "worker.py", tool, str(epsilon), str(DELTA), str(SCORED_ROWS), job, out],
            env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (cpu_limit, cpu_limit)),
            capture_output=True,
            text=True,
        )
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        if done.returncode and seconds < cpu_limit - 1:
            raise RuntimeError(f"{tool} failed:\n{done.stderr[-2000:]}")
        return np.load(out) if out.exists() else None, seconds


def _environment(environments: Path, name: str) -> Path:
    folder = environments / name
    if not (folder / "ready").exists():
        venv.create(folder, with_pip=True)
        subprocess.run([folder / "bin/pip", "install", "-q", "-r", HERE / f"{name}.txt"], check=True)
        (folder / "ready").touch()
    return folder / "bin/python"
