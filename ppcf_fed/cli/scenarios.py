"""Commands that take a scenario."""

import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import ppcf_fed
from ppcf_fed.cli.options import pair
from ppcf_fed.errors import TrainingError

app = typer.Typer()

Scenario = Annotated[str, typer.Argument(help="A scenario file, or a bundled one such as `quickstart`.")]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Replace a key, as in privacy.epsilon=2."),
]


@app.command()
def init(
    table: Annotated[Path, typer.Argument(help="A CSV, TSV, Parquet or Excel file.")],
    target: Annotated[
        str | None, typer.Option(help="The column to predict. Without one, synthetic rows only.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="The scenario file to write; else it is printed.")] = None,
    positive: Annotated[str | None, typer.Option(help="The outcome whose risk is predicted.")] = None,
    wanted: Annotated[
        str | None,
        typer.Option(
            metavar="A,B|LOW:HIGH", help="The classes, or the range of a number, that advice leads to."
        ),
    ] = None,
    time: Annotated[
        str | None, typer.Option(help="The column of the time to the event or to censoring.")
    ] = None,
    horizon: Annotated[float | None, typer.Option(help="The time by which the risk is predicted.")] = None,
    patient_id: Annotated[str | None, typer.Option(help="The column that tells patients apart.")] = None,
    each_row_is_a_patient: Annotated[
        bool, typer.Option("--each-row-is-a-patient", help="Say that no patient has two rows.")
    ] = False,
    id_case: Annotated[
        str | None, typer.Option(metavar="matters|ignored", help="Whether a17 and A17 are two patients.")
    ] = None,
    visits: Annotated[
        str, typer.Option(metavar="all|first|last", help="Which of a patient's rows are used.")
    ] = "all",
    columns: Annotated[str | None, typer.Option(metavar="A,B,C", help="Use only these columns.")] = None,
    mutable: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B=up,C=down", help="Open these columns for advice, each with its direction."),
    ] = None,
    epsilon: Annotated[float, typer.Option(help="The budget for the draft and a run together.")] = 1.0,
    delta: Annotated[float, typer.Option(help="Likewise.")] = 1e-6,
    encoding: Annotated[str, typer.Option(help="A text file's encoding, such as cp1252.")] = "utf-8",
) -> None:
    """Draft a scenario for a new table, finding its ranges and categories privately."""
    from ppcf_fed.data.drafting import draft
    from ppcf_fed.data.drafting.text import summary

    opened = (part.partition("=") for names in mutable or [] for part in names.split(",") if part.strip())
    text = draft.init(
        table,
        target,
        out,
        positive=positive,
        wanted=wanted,
        time=time,
        horizon=horizon,
        patient_id=patient_id,
        each_row_is_a_patient=each_row_is_a_patient,
        id_case=id_case,
        visits=visits,
        mutable={name: direction.strip() or None for name, _, direction in opened},
        columns=None if columns is None else [name for name in columns.split(",") if name.strip()],
        epsilon=epsilon,
        delta=delta,
        encoding=encoding,
    )
    print(summary(text), file=sys.stderr)
    if out is None:
        print(text, end="")
    else:
        name = shlex.quote(str(out))
        print(
            f"Wrote {out}. Read it, then:\n  ppcf check {name}\n  ppcf run {name} --out DIR", file=sys.stderr
        )


@app.command()
def check(scenario: Scenario, settings: Settings = None) -> None:
    """List every fault of a scenario and its tables, or show how the budget will be spent."""
    from ppcf_fed.simulation import checking

    print(checking.check(scenario, _values(settings)))


@app.command()
def run(
    scenario: Scenario,
    out: Annotated[Path, typer.Option(help="The folder for the release, the metrics and the report.")],
    settings: Settings = None,
) -> None:
    """Simulate the hospitals, train, and write a release and a report."""
    result = ppcf_fed.run(scenario, out, _values(settings))
    print(result)
    if result.failures:
        raise TrainingError("\n".join([*result.failures, "Run the same command again to retry them."]))


@app.command()
def json_schema() -> None:
    """Print the JSON Schema that gives editors completion for scenarios."""
    from ppcf_fed.simulation.scenario import completion

    print(completion.json_schema(), end="")


def _values(settings: list[str] | None) -> dict[str, Any]:
    from ppcf_fed.data.documents import parse_document

    pairs = (pair("--set", text, "KEY=VALUE") for text in settings or [])
    return {key: parse_document(value, f"--set {key}", numbered=False).tree for key, value in pairs}
