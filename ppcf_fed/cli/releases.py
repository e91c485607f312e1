"""Commands that use a release."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import ppcf_fed
from ppcf_fed.cli.options import pair

app = typer.Typer()

Release = Annotated[Path, typer.Argument(help="The release folder that `ppcf run` wrote.")]
Patients = Annotated[Path, typer.Argument(help="A CSV file with one patient a row.")]


@app.command()
def predict(release: Release, patients: Patients) -> None:
    """Print each patient's risk and decision, as CSV."""
    ppcf_fed.load(release).predict(patients).to_csv(sys.stdout, index=False, lineterminator="\n")


@app.command()
def explain(
    release: Release,
    patients: Patients,
    k: Annotated[int, typer.Option("-k", help="How many answers to look for.")] = 4,
    method: Annotated[str, typer.Option(help="How to look for them.")] = "search",
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")] = False,
) -> None:
    """Say what would have changed each patient's decision."""
    from ppcf_fed import progress
    from ppcf_fed.explain.wording import CAVEAT

    provider = ppcf_fed.load(release)
    with progress.shown():
        if as_json:
            lines = [json.dumps(asdict(e)) for e in provider.explanations(patients, k, method)]
        else:
            lines = [*(f"{text}\n" for text in provider.describe(patients, k, method)), CAVEAT]
    sys.stdout.writelines(f"{line}\n" for line in lines)


@app.command()
def sample(
    release: Release,
    n: Annotated[int, typer.Option("-n", help="How many rows.")] = 1_000,
    where: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN=CATEGORY", help="Only rows with this category.")
    ] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="Draw the same rows each time.")] = None,
) -> None:
    """Print more synthetic rows, as CSV. They cost no privacy."""
    from ppcf_fed import progress

    categories = dict(pair("--where", text, "COLUMN=CATEGORY") for text in where or [])
    with progress.shown(not sys.stdout.isatty()):
        ppcf_fed.load(release).write_sample(sys.stdout, n, seed, categories)
