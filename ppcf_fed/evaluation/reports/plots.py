"""What a plot shows. `drawing` draws it."""

from collections.abc import Sequence
from dataclasses import dataclass

MARGIN = 0.04  # of an axis's span, at each end, so that no marker is cut in half


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    interval: tuple[float, float] | None = None


@dataclass(frozen=True)
class Line:
    name: str
    points: Sequence[Point]
    style: int  # its colour, dashes and marker
    markers: bool = True
    joined: bool = True


@dataclass(frozen=True)
class Scale:
    label: str
    low: float
    high: float
    ticks: dict[float, str] | None = None  # by default, round numbers
    log: bool = False
    percent: bool = False


@dataclass(frozen=True)
class Plot:
    title: str
    x: Scale
    y: Scale
    lines: Sequence[Line]


def linear_scale(label: str, values: Sequence[float], *, percent: bool = False) -> Scale:
    """A scale that just covers the values."""
    low, high = min(values), max(values)
    margin = MARGIN * (high - low) or 0.01
    return Scale(label, low - margin, high + margin, percent=percent)


def log_scale(label: str, ticks: dict[float, str]) -> Scale:
    """A scale that just covers its ticks."""
    return Scale(f"{label}, log scale", min(ticks) / 1.15, max(ticks) * 1.15, ticks, log=True)
