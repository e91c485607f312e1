"""Line plots, laid out here and drawn as SVG by the `plot` macro."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

WIDTH, HEIGHT = 460, 300
LEFT, RIGHT, TOP, BOTTOM = 58, WIDTH - 16, 12, HEIGHT - 46

# Okabe and Ito's colours. Each also has its own dashes and marker, so that colour is never the only cue.
STYLES = [
    ("#0072b2", "", "M-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0"),
    ("#d55e00", "7 3", "M-3.5-3.5h7v7h-7z"),
    ("#009e73", "2 3", "M0-5l4.5 8h-9z"),
    ("#cc79a7", "9 3 2 3", "M0-5l5 5-5 5-5-5z"),
    ("#000000", "4 4", "M0 5l4.5-8h-9z"),
    ("#e69f00", "12 4", "M-5-1.5h10v3h-10z"),
    ("#56b4e9", "1 2", "M-1.5-5h3v10h-3z"),
]


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    interval: tuple[float, float] | None = None


@dataclass(frozen=True)
class Line:
    name: str
    points: Sequence[Point]
    style: int
    markers: bool = True


@dataclass(frozen=True)
class Scale:
    label: str
    low: float
    high: float
    ticks: dict[float, str]
    log: bool = False

    def share(self, value: float) -> float:
        low, high, value = map(math.log if self.log else float, (self.low, self.high, value))
        return min(1, max(0, (value - low) / (high - low)))


@dataclass(frozen=True)
class Plot:
    title: str
    x: Scale
    y: Scale
    lines: Sequence[Line]

    def across(self, value: float) -> float:
        return round(LEFT + self.x.share(value) * (RIGHT - LEFT), 1)

    def down(self, value: float) -> float:
        return round(BOTTOM - self.y.share(value) * (BOTTOM - TOP), 1)


def linear_scale(label: str, values: Sequence[float], *, percent: bool = False) -> Scale:
    """A scale with round ticks that covers the values."""
    low, high = min(values), max(values)
    rough = (high - low) / 5 or abs(high) / 10 or 0.1
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * multiple for multiple in (1, 2, 5, 10) if power * multiple >= rough * 0.999)
    first = math.floor(low / step + 1e-9)
    ticks = [index * step for index in range(first, max(math.ceil(high / step - 1e-9), first + 1) + 1)]
    names = {tick: f"{tick * 100:.6g}%" if percent else f"{tick:,.6g}" for tick in ticks}
    return Scale(label, ticks[0], ticks[-1], names)
