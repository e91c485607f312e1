"""Commands that take a scenario."""

from pathlib import Path
from typing import Annotated

import typer

import ppcf_fed
from ppcf_fed.cli.options import pair
from ppcf_fed.errors import TrainingError

app = typer.Typer()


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

    pairs = (pair("--set", text, "KEY=VALUE") for text in settings or [])
    values = {key: parse_document(value, f"--set {key}", numbered=False).tree for key, value in pairs}
    result = ppcf_fed.run(scenario, out, values)
    print(result)
    if result.failures:
        raise TrainingError("\n".join([*result.failures, "Run the same command again to retry them."]))
