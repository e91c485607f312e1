"""Commands for whoever operates the provider."""

import csv
import sys
from pathlib import Path
from typing import Annotated

import typer

from ppcf_fed.cli import options

app = typer.Typer()
keys_app = typer.Typer(help="Make, list and revoke API keys.", no_args_is_help=True)
app.add_typer(keys_app, name="keys")

KeyFile = Annotated[Path, typer.Argument(help="The SQLite file of keys and what they have spent.")]
KeyName = Annotated[str, typer.Argument(help="Whom the key is for.")]


@app.command()
def serve(
    release: options.Release,
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    host: Annotated[str, typer.Option(help="Any address but loopback needs --keys.")] = "127.0.0.1",
    keys: Annotated[Path | None, typer.Option(help="A file that `ppcf keys add` made.")] = None,
    tls: Annotated[
        tuple[Path, Path] | None,
        typer.Option(metavar="CERTIFICATE KEY", help="Serve HTTPS with these PEM files."),
    ] = None,
    max_k: Annotated[int, typer.Option(help="The most answers for one patient.")] = 10,
    hide_risk: Annotated[bool, typer.Option("--hide-risk", help="Give decisions only.")] = False,
    both_outcomes: Annotated[
        bool,
        typer.Option("--both-outcomes", help="Also tell those with the wanted outcome what would lose it."),
    ] = False,
    confidence: options.Confidence = None,
    margin: options.Margin = None,
    method: options.Method = None,
    dice: options.Dice = None,
    dice_weights: options.DiceWeights = None,
    model: options.Model = None,
    threshold: options.Threshold = None,
    classes: options.Classes = None,
) -> None:
    """Answer POST /predict and POST /explain, with a page for patients at /."""
    from ppcf_fed.serving import hosting
    from ppcf_fed.serving.keys import Keys

    terms = {"max_k": max_k, "hide_risk": hide_risk, "both_outcomes": both_outcomes, "margin": margin}
    terms |= {"confidence": confidence} | options.method(method, dice, dice_weights)
    provider = options.provider(release, model, threshold, classes, **terms)
    hosting.serve(provider, host, port, None if keys is None else Keys(keys), tls)


@keys_app.command()
def add(
    file: KeyFile,
    name: KeyName,
    rate: Annotated[int, typer.Option(min=1, max=10**12, help="Patients a minute.")] = 1_000,
    budget: Annotated[
        int, typer.Option(min=1, max=10**15, help="Patients for the life of the key.")
    ] = 10_000,
) -> None:
    """Print a new key. It is not stored, so it is shown only now."""
    from ppcf_fed.serving.keys import Keys

    print(Keys(file, create=True).add(name, rate, budget))


@keys_app.command("list")
def list_keys(file: KeyFile) -> None:
    """Print each key's limits and what it has spent, as CSV."""
    from ppcf_fed.release.frames import as_text
    from ppcf_fed.serving.keys import COLUMNS, Keys

    rows = [(as_text(name), *figures) for name, *figures in Keys(file).listed()]
    csv.writer(sys.stdout, lineterminator="\n").writerows([COLUMNS, *rows])


@keys_app.command()
def revoke(file: KeyFile, name: KeyName) -> None:
    """Stop a key from working, also in a provider that is running."""
    from ppcf_fed.serving.keys import Keys

    Keys(file).revoke(name)
