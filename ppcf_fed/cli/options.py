"""What several commands share."""

import csv
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import ppcf_fed
from ppcf_fed.errors import InputError

if TYPE_CHECKING:
    from ppcf_fed.provider import Provider

Release = Annotated[Path, typer.Argument(help="The release folder that `ppcf run` wrote.")]
Margin = Annotated[float | None, typer.Option(help="How far past the threshold each answer's risk must be.")]
Method = Annotated[
    str | None, typer.Option(help="search (the default), wachter, dice, moc, nearest or a plug-in.")
]
Confidence = Annotated[
    float | None,
    typer.Option(help="The chance that an answer holds after retraining: 0.9 by default, 0 for the nearest."),
]
Model = Annotated[Path | None, typer.Option(metavar="FILE.onnx", help="Explain this model of your own.")]
Threshold = Annotated[
    float | None, typer.Option(metavar="RISK", help="The risk from which --model flags. By default 0.5.")
]
Classes = Annotated[
    str | None,
    typer.Option(metavar="A,B", help="The outcomes in the order of --model's columns, if it does not say."),
]
Dice = Annotated[
    str | None, typer.Option(help="dice-ml's random (the default), genetic, kdtree or gradient.")
]
DiceWeights = Annotated[
    tuple[float, float] | None,
    typer.Option(metavar="PROXIMITY DIVERSITY", help="For dice-ml's gradient method."),
]


def provider(
    release: Path, model: Path | None, threshold: float | None, classes: str | None, **policy: Any
) -> "Provider":
    """What answers for the release's own classifier, or for the user's model."""
    if model is None:
        if threshold is not None or classes is not None:
            raise InputError("--threshold and --classes are for a model of your own. Give it with --model.")
        return ppcf_fed.load(release, **policy)
    named = None if classes is None else next(csv.reader([classes], skipinitialspace=True))
    return ppcf_fed.Explainer(
        model, release, 0.5 if threshold is None else threshold, classes=named, **policy
    )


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
