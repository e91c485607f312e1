"""Commands for a real deployment."""

import logging
import os
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()
hospital = typer.Typer(help="Take part in real runs, under this hospital's own terms.", no_args_is_help=True)
coordinator = typer.Typer(help="Gather real hospitals, and train across them.", no_args_is_help=True)
app.add_typer(hospital, name="hospital")
app.add_typer(coordinator, name="coordinator")

Home = Annotated[Path, typer.Argument(help="The hospital's folder: its settings, keys and ledger.")]
Centre = Annotated[Path, typer.Argument(help="The coordinator's folder: its key, roster and study.")]


@hospital.command("init")
def create_hospital(
    folder: Home,
    name: Annotated[str, typer.Option(help="The hospital's name, which the release shows.")],
    table: Annotated[Path, typer.Option(help="Its table of patients.")],
    epsilon: Annotated[float, typer.Option(help="The most that all runs together may ever spend.")],
    peers: Annotated[int, typer.Option(help="The fewest other hospitals that it will sum with.")] = 1,
    patient_id: Annotated[str | None, typer.Option(help="The column that tells patients apart.")] = None,
    each_row_is_a_patient: Annotated[
        bool, typer.Option("--each-row-is-a-patient", help="State that no patient has two rows.")
    ] = False,
) -> None:
    """Make the hospital's keys, settings and empty ledger."""
    from ppcf_fed.deployment.hospital import SETTINGS, create, first_terms

    terms = first_terms(name, table, epsilon, peers, patient_id, each_row_is_a_patient)
    card = create(folder, terms)
    print(f"Send {card} to the coordinator. It holds only the name and two public keys.")
    if not terms.is_said:
        print(
            "The promise will be for one row. To make it for one patient, "
            f"set patient_id or each_row_is_a_patient in {folder / SETTINGS}."
        )


@hospital.command()
def join(
    folder: Home, consortium: Annotated[Path, typer.Argument(help="The coordinator's consortium.yaml.")]
) -> None:
    """Check the table against the consortium's columns, and pin its keys."""
    from ppcf_fed.deployment.hospital import join

    print(join(folder, consortium))
    print("Before you start, compare the fingerprint with each other hospital, not through the coordinator.")


@hospital.command()
def start(folder: Home) -> None:
    """Answer the coordinator's runs, within the hospital's terms, until stopped."""
    _become_a_party()
    from ppcf_fed.deployment.supernode import serve

    with suppress(KeyboardInterrupt):  # a service manager takes any code but 0 for a failure
        serve(folder)


@hospital.command()
def ledger(folder: Home) -> None:
    """Show what the hospital has spent and sent."""
    from ppcf_fed.deployment.statement import statement

    print(statement(folder))


@coordinator.command("init")
def create_coordinator(
    folder: Centre,
    address: Annotated[str, typer.Option(metavar="HOST:PORT", help="Where hospitals will reach it.")],
    schema: Annotated[Path, typer.Option(help="The public schema of the hospitals' tables.")],
) -> None:
    """Make the coordinator's certificate, an empty roster and a study."""
    from ppcf_fed.data.schema import Schema
    from ppcf_fed.deployment import coordinator, folders, study

    coordinator.create(folder, address, folders.read(Schema, schema))
    print(f"Set the budget in {folder / study.STUDY}, and add each hospital with `ppcf coordinator add`.")


@coordinator.command()
def add(
    folder: Centre, cards: Annotated[list[Path], typer.Argument(help="Hospitals' card.yaml files.")]
) -> None:
    """Put hospitals on the roster."""
    from ppcf_fed.deployment.consortium import CONSORTIUM
    from ppcf_fed.deployment.coordinator import add

    print(add(folder, cards))
    print(f"When all are listed, send {folder / CONSORTIUM} to every hospital.")


@coordinator.command()
def run(
    folder: Centre,
    out: Annotated[Path, typer.Option(help="The folder for the release.")],
    patience: Annotated[int, typer.Option(min=1, help="Seconds to wait after a reply is due.")] = 600,
    listen: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="If not the consortium's address, as behind NAT.")
    ] = None,
    without: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Leave a hospital out.")] = None,
    afresh: Annotated[bool, typer.Option("--afresh", help="Give up an unfinished run.")] = False,
) -> None:
    """Train across the hospitals and write the release. After a crash, the same command resumes."""
    _become_a_party()
    from ppcf_fed import progress
    from ppcf_fed.deployment.coordinator import coordinate, outcome
    from ppcf_fed.deployment.superlink import superlink

    link = partial(superlink, lambda _, waited: waited < patience, listen)
    with progress.shown():
        coordinate(folder, out / "release", link, without=without or (), afresh=afresh)
    print(outcome(out / "release"))


def _become_a_party() -> None:
    # Threads change the last bits of sums, and a resumed run must repeat its requests exactly.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    logging.basicConfig(format="%(asctime)s  %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    for package in ("ppcf_fed.deployment", "ppcf_clients"):
        logging.getLogger(package).setLevel(logging.INFO)
    logging.getLogger("flwr").propagate = False  # it has a handler of its own
