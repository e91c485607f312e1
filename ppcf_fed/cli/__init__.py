"""The `ppcf` command: arguments only. Each command imports what it needs, so that the others start fast."""

import io
import signal
import sys

import typer
import typer.core

from ppcf_fed.cli import deployment, inference, releases, scenarios, serving
from ppcf_fed.errors import InputError, TrainingError
from ppcf_fed.startup import relax_collector

app = typer.Typer(
    help="Train privately across hospitals, and tell a patient what would have changed the decision.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they print local variables, which may hold patients
    rich_markup_mode=None,
)
for group in (scenarios, releases, inference, serving, deployment):
    app.add_typer(group.app)


def main() -> None:
    relax_collector()
    typer.core.HAS_RICH = False  # or it escapes brackets for Rich even in plain help, as in \[required]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # whatever the locale, as the files that we write are
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as after Ctrl-C
    try:
        app()
    except (InputError, TrainingError, OSError) as error:
        # A message may quote a user's file, and must not pass its control codes to the terminal.
        print("".join(c if c.isprintable() or c == "\n" else "?" for c in str(error)), file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
