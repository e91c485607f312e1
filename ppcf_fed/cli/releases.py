"""Commands that use a release."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

import ppcf_fed
from ppcf_fed.cli import options
from ppcf_fed.cli.options import Release, pair

app = typer.Typer()

Patients = Annotated[Path, typer.Argument(help="A table with one patient a row.")]
Encoding = Annotated[str, typer.Option(help="The text encoding of a CSV file, such as windows-1252.")]


@app.command()
def predict(release: Release, patients: Patients, encoding: Encoding = "utf-8") -> None:
    """Print each patient's risk and decision, as CSV."""
    provider = ppcf_fed.load(release)
    columns = provider.predictions(provider.read(patients, encoding))
    print(*columns, sep=",")
    sys.stdout.writelines(map("{},{},{}\n".format, *(values.tolist() for values in columns.values())))


@app.command()
def explain(
    release: Release,
    patients: Patients,
    k: Annotated[int, typer.Option("-k", help="How many answers to look for.")] = 4,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")] = False,
    fix: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Leave this column as it is.")
    ] = None,
    ranges: Annotated[
        list[str] | None,
        typer.Option(
            "--range", metavar="COLUMN=LOW:HIGH", help="Keep a column in a range, or among categories: A:B:C."
        ),
    ] = None,
    max_changes: Annotated[
        int | None, typer.Option(help="The most columns that an answer may change.")
    ] = None,
    weight: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN=WEIGHT", help="How hard a change is. The usual is 1.")
    ] = None,
    margin: options.Margin = None,
    method: options.Method = None,
    dice: options.Dice = None,
    dice_weights: options.DiceWeights = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Say what would have changed each patient's decision."""
    from ppcf_fed import progress
    from ppcf_fed.explain import wording

    provider = ppcf_fed.load(release)
    columns, spans = provider.task.schema.columns, dict[str, list[str]]()
    for name, ends in (pair("--range", text, "COLUMN=LOW:HIGH", columns) for text in ranges or []):
        whole = ends in getattr(columns.get(name), "categories", ())  # a category may hold a colon
        spans.setdefault(name, []).extend([ends] if whole else ends.split(":"))
    request = provider.request(
        k=k,
        fixed=fix,
        ranges=spans,
        max_changes=max_changes,
        weights=dict(pair("--weight", text, "COLUMN=WEIGHT", columns) for text in weight or []),
        margin=margin,
        **options.method(method, dice, dice_weights),
    )
    rows = provider.read(patients, encoding)
    with progress.shown():
        found = provider.answers(rows, request)
        if as_json:
            lines = [json.dumps(explanation.as_dict()) for explanation in found]
        else:
            lines = [
                *(f"{wording.describe(provider.manifest, rows[e.row], e)}\n" for e in found),
                wording.CAVEAT,
            ]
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

    provider = ppcf_fed.load(release)
    names = provider.task.schema.names
    categories = dict(pair("--where", text, "COLUMN=CATEGORY", names) for text in where or [])
    with progress.shown(not sys.stdout.isatty()):
        provider.write_sample(sys.stdout, n, seed, categories)
