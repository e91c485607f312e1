"""The Flower ServerApp."""

from dataclasses import replace
from pathlib import Path

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from ppcf_fed import progress
from ppcf_fed.errors import TrainingError
from ppcf_fed.release.model import EVALUATION, LEDGER, Release
from ppcf_fed.release.spending import Spending
from ppcf_fed.release.writing import write_release
from ppcf_fed.settings import Training
from ppcf_server.evaluation import evaluate
from ppcf_server.federation import Deployment, Federation
from ppcf_server.protocol import train

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    training = Training.model_validate_json(str(context.run_config["training"]))
    destination = Path(str(context.run_config["release"]))
    if destination.exists():
        raise TrainingError(f"{destination} exists already. Name a new folder for the release.")
    terms = context.run_config.get("deployment")
    deployment = Deployment.model_validate_json(str(terms)) if terms else None
    write_release(destination, coordinate(grid, context.run_id, training, deployment))


def coordinate(grid: Grid, run_id: int, training: Training, deployment: Deployment | None = None) -> Release:
    """Train across the grid's hospitals. A deployment is also evaluated there, as nobody has its rows."""
    budget = "without noise" if training.limit.epsilon is None else f"at ε = {training.limit.epsilon:g}"
    with progress.task(f"Training {budget}", 1.0) as advance:
        federation = Federation(grid, run_id, training, advance, deployment)
        release = train(federation)
    if deployment is None or release.model.classifier is None:
        return release
    evaluation = evaluate(federation, release).model_dump_json(indent=2).encode()
    held_out = Spending.of(training.limit, federation.charges, release.manifest).hospitals
    spending = Spending.of_release(release).model_copy(update={"held_out": held_out})
    return replace(release, records={LEDGER: spending.as_json(), EVALUATION: evaluation})
