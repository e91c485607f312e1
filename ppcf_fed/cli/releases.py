"""Commands that use a release."""

import csv
import json
import sys
from pathlib import Path
from typing import Annotated

import typer

import ppcf_fed
from ppcf_fed.cli import options
from ppcf_fed.cli.options import Release, pair
from ppcf_fed.errors import InputError

app = typer.Typer()

Patients = Annotated[Path, typer.Argument(help="A table with one patient a row.")]
Encoding = Annotated[str, typer.Option(help="The text encoding of a CSV file, such as windows-1252.")]


@app.command()
def predict(release: Release, patients: Patients, encoding: Encoding = "utf-8") -> None:
    """Print each patient's risk and decision, and any number or chances of classes, as CSV."""
    provider = ppcf_fed.load(release)
    table = provider.screen(patients, encoding)
    columns = provider.predictions(table.rows)
    if table.faults:
        columns = {name: table.spread(values.astype(object), "") for name, values in columns.items()}
        columns["row"][:] = range(len(columns["row"]))
    csv.writer(sys.stdout, lineterminator="\n").writerow(columns)  # a class may hold a comma
    sys.stdout.writelines(
        f"{','.join(row)}\n" for row in zip(*(map(str, v.tolist()) for v in columns.values()), strict=True)
    )
    _tell_faults(table.faults)


def _tell_faults(faults: dict[int, str]) -> None:
    if faults:
        sys.stdout.flush()
        raise InputError(*faults.values(), f"{len(faults):,} of the rows got no answer. The others did.")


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
    confidence: options.Confidence = None,
    margin: options.Margin = None,
    method: options.Method = None,
    dice: options.Dice = None,
    dice_weights: options.DiceWeights = None,
    model: options.Model = None,
    threshold: options.Threshold = None,
    classes: options.Classes = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Say what would have changed each patient's decision."""
    from ppcf_fed import progress
    from ppcf_fed.explain import wording

    provider = options.provider(release, model, threshold, classes)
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
        confidence=confidence,
        **options.method(method, dice, dice_weights),
    )
    table = provider.screen(patients, encoding)
    with progress.shown():
        if as_json:
            lines = [json.dumps(answer.as_dict()) for answer in provider.each_answer(table, request)]
        else:
            lines = [*(f"{words}\n" for words in provider.each_in_words(table, request)), wording.CAVEAT]
    sys.stdout.writelines(f"{line}\n" for line in lines)
    _tell_faults(table.faults)


@app.command()
def sample(
    release: Release,
    n: Annotated[int, typer.Option("-n", help="How many rows.")] = 1_000,
    where: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN=VALUE", help="Only rows with this category, or in a range such as age=65:80."
        ),
    ] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="Draw the same rows each time.")] = None,
) -> None:
    """Print more synthetic rows, as CSV. They cost no privacy."""
    from ppcf_fed import progress

    provider = ppcf_fed.load(release)
    names = provider.schema.names
    conditions = dict(pair("--where", text, "COLUMN=VALUE", names) for text in where or [])
    with progress.shown(not sys.stdout.isatty()):
        provider.write_sample(sys.stdout, n, seed, conditions)


@app.command()
def adapt(
    release: Release,
    patients: Annotated[Path, typer.Argument(help="A table with their outcomes, or a hospital's folder.")],
    out: Annotated[Path, typer.Option(help="A new folder for the adapted release.")],
    patient_id: Annotated[str | None, typer.Option(help="The column that tells patients apart.")] = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Fit the risk to your own patients, on this machine. The result is NOT PRIVATE."""
    adapted = ppcf_fed.adapt(release, patients, patient_id=patient_id, encoding=encoding)
    adapted.save(out)
    print(adapted)
    print(f"Release     {out}  (NOT PRIVATE: only you can read it)")
