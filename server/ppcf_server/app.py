"""The Flower ServerApp."""

from pathlib import Path

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from ppcf_fed import progress
from ppcf_fed.errors import TrainingError
from ppcf_fed.release.evaluation import EVALUATION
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
    budget = "without noise" if training.limit.epsilon is None else f"at ε = {training.limit.epsilon:g}"
    with progress.task(f"Training {budget}", 1.0) as advance:
        federation = Federation(grid, context.run_id, training, advance, deployment)
        release = train(federation)
    spending = Spending.of(training.limit, federation.charges, private=release.manifest.private)
    extras = {}
    if deployment:  # a simulation's referee measures on the rows themselves
        extras[EVALUATION] = evaluate(federation, release).model_dump_json(indent=2).encode()
        held_out = Spending.of(training.limit, federation.charges, private=spending.private).hospitals
        spending = spending.model_copy(update={"held_out": held_out})
    write_release(destination, release, spending, training.synthesizer.rows, training.seed, extras)
