"""Commands for a real deployment."""

import typer

app = typer.Typer()
