"""What several commands share."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from ppcf_fed.errors import InputError

Release = Annotated[Path, typer.Argument(help="The release folder that `ppcf run` wrote.")]
Margin = Annotated[float | None, typer.Option(help="How far past the threshold each answer's risk must be.")]
Method = Annotated[str | None, typer.Option(help="search (the default), wachter, dice, moc or nearest.")]
Dice = Annotated[
    str | None, typer.Option(help="dice-ml's random (the default), genetic, kdtree or gradient.")
]
DiceWeights = Annotated[
    tuple[float, float] | None,
    typer.Option(metavar="PROXIMITY DIVERSITY", help="For dice-ml's gradient method."),
]


def method(name: str | None, variant: str | None, weights: tuple[float, float] | None) -> dict[str, Any]:
    if not variant and not weights:
        return {"method": name}
    proximity, diversity = weights or (None, None)
    dice = {"variant": variant, "proximity_weight": proximity, "diversity_weight": diversity}
    return {"method": name or "dice", "dice": dice}


def pair(option: str, text: str, form: str, keys: Iterable[str] = ()) -> tuple[str, str]:
    """`text` cut at its first `=`, or after the longest of `keys`, which may hold one."""
    known = max((key for key in keys if text.startswith(f"{key}=")), key=len, default="")
    key, equals, value = text.removeprefix(known).partition("=")
    if not equals or not (key := (known + key).strip()):
        raise InputError(f"{option} {text}: write it as {form}.")
    return key, value
