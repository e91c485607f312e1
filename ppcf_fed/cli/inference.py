"""The command for statisticians who work outside Python."""

from pathlib import Path
from typing import Annotated

import typer

from ppcf_fed.cli.options import Release

app = typer.Typer()


@app.command()
def replicates(
    release: Release, out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder for the files.")]
) -> None:
    """Write CSV files that give any statistic an interval in R or Stata. They cost no privacy."""
    from ppcf_fed import progress
    from ppcf_fed.inference.replicates import GUIDE, kept_in
    from ppcf_fed.release.opening import open_release

    opened = open_release(release)
    with progress.shown():
        kept_in(out, opened, None)
    shared = (
        "They may be shared" if opened.manifest.private else "They are NOT PRIVATE, as the release is not"
    )
    print(f"The replicates are in {out}. {shared}.\n{out / GUIDE} has the formula for R and Stata.")
