"""The `ppcf` command: arguments only. Each command imports what it needs, so that the others start fast."""

import json
import signal
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import ppcf_fed
from ppcf_fed.errors import InputError, TrainingError
from ppcf_fed.startup import relax_collector

app = typer.Typer(
    help="Train privately across hospitals, and tell a patient what would have changed the decision.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they print local variables, which may hold patients
    rich_markup_mode=None,
)

Release = Annotated[Path, typer.Argument(help="The release folder that `ppcf run` wrote.")]
Patients = Annotated[Path, typer.Argument(help="A CSV file with one patient a row.")]


@app.command()
def run(
    scenario: Annotated[str, typer.Argument(help="A scenario file, or a bundled one such as `quickstart`.")],
    out: Annotated[Path, typer.Option(help="The folder for the release, the metrics and the report.")],
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Replace a key, as in privacy.epsilon=2."),
    ] = None,
) -> None:
    """Simulate the hospitals, train, and write a release and a report."""
    from ppcf_fed.inputs.documents import parse_document

    pairs = (_pair("--set", text, "KEY=VALUE") for text in settings or [])
    values = {key: parse_document(value, f"--set {key}", numbered=False).tree for key, value in pairs}
    result = ppcf_fed.run(scenario, out, values)
    print(result)
    if result.failures:
        raise TrainingError("\n".join([*result.failures, "Run the same command again to retry them."]))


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

    categories = dict(_pair("--where", text, "COLUMN=CATEGORY") for text in where or [])
    with progress.shown(not sys.stdout.isatty()):
        ppcf_fed.load(release).write_sample(sys.stdout, n, seed, categories)


def _pair(option: str, text: str, form: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise InputError(f"{option} {text}: write it as {form}.")
    return key.strip(), value


def main() -> None:
    relax_collector()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as after Ctrl-C
    try:
        app()
    except (InputError, TrainingError, OSError) as error:
        # A message may quote a user's file, and must not pass its control codes to the terminal.
        print("".join(c if c.isprintable() or c == "\n" else "?" for c in str(error)), file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
