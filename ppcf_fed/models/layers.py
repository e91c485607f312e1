"""A user's network as data: a list of layers, each of which reads one patient's row and keeps nothing.

So a release predicts without the user's code or torch, and a hospital runs nothing that the server wrote.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from ppcf_fed.frozen import Floats, Frozen

MAX_LAYERS, MAX_WEIGHTS = 100, 2_000_000
MAX_UNITS = 2**13  # of all linear layers' inputs together, and of any one layer
MAX_VALUE = 1e6  # of a weight and of a unit, so that none overflows
STEPS = 2.0**20  # MAX_UNITS products of two whole numbers up to this add up exactly in a float

Array = Any  # NumPy's or torch's


def exact_product(rows: Floats, matrix: Floats) -> Floats:
    """`rows @ matrix` to six digits, in whole numbers, so that a row gets the same bits in any batch.

    Otherwise, with crafted weights, removing one patient could flip the ReLUs of the others.
    """
    row_steps = np.abs(rows).max(axis=1, keepdims=True).clip(min=1e-30) / STEPS
    column_steps = np.abs(matrix).max(axis=0).clip(min=1e-30) / STEPS
    return np.rint(rows / row_steps) @ np.rint(matrix / column_steps) * row_steps * column_steps


def _sigmoid(xp: ModuleType, x: Array) -> Array:
    return (1 + xp.tanh(x / 2)) / 2


def _softplus(xp: ModuleType, x: Array) -> Array:
    return xp.logaddexp(x, xp.zeros_like(x))


def _gelu(xp: ModuleType, x: Array) -> Array:
    from scipy.special import erf  # slow to import, and NumPy has none

    return x * (1 + getattr(xp, "erf", erf)(x / 2**0.5)) / 2


def _normalised(xp: ModuleType, x: Array, floors: Array, *, centred: bool) -> Array:
    """Within each of as many groups of units as there are `floors` for the variance."""
    groups = x.reshape(len(x), len(floors), x.shape[1] // len(floors))
    groups = groups - centred * groups.mean(axis=2, keepdims=True)
    variances = (groups * groups).mean(axis=2, keepdims=True) + floors[:, None].clip(min=1e-30)
    return (groups / xp.sqrt(variances)).reshape(x.shape)


# Each takes NumPy or torch, the input, and the layer's weight.
UNARY: dict[str, Callable[[ModuleType, Array, Array], Array]] = {
    "linear": lambda xp, x, w: exact_product(x, w) if xp is np else x @ w,
    "scale": lambda xp, x, w: x * w,
    "relu": lambda xp, x, w: x.clip(min=0) + w * x.clip(max=0),
    "elu": lambda xp, x, w: x.clip(min=0) + w * xp.expm1(x.clip(max=0)),
    "tanh": lambda xp, x, w: xp.tanh(x),
    "sigmoid": lambda xp, x, w: _sigmoid(xp, x),
    "silu": lambda xp, x, w: x * _sigmoid(xp, x),
    "softplus": lambda xp, x, w: _softplus(xp, x),
    "mish": lambda xp, x, w: x * xp.tanh(_softplus(xp, x)),
    "gelu": lambda xp, x, w: _gelu(xp, x),
    "norm": lambda xp, x, w: _normalised(xp, x, w, centred=True),
    "rms_norm": lambda xp, x, w: _normalised(xp, x, w, centred=False),
}
BINARY: dict[str, Callable[[ModuleType, Array, Array], Array]] = {
    "add": lambda xp, x, y: x + y,
    "mul": lambda xp, x, y: x * y,
    "cat": lambda xp, x, y: xp.hstack([x, y]),
}


class Layer(Frozen):
    """One of `UNARY` or `BINARY`, and then a bias."""

    kind: str
    sources: tuple[Annotated[int, Field(ge=0)], ...]  # 0 is the network's input, and i its i-th layer
    weight: Floats = Field(default_factory=lambda: np.zeros(1))
    bias: Floats = Field(default_factory=lambda: np.zeros(1))

    def width(self, *widths: int) -> int:
        """Of its output, given its sources'. A `ValueError` if they do not fit."""
        if self.kind not in {1: UNARY, 2: BINARY}.get(len(widths), ()):
            raise ValueError("a layer is of no known kind")
        if self.kind == "linear":
            width = self.weight.shape[-1] if self.weight.ndim else 0
            fits = self.weight.shape == (widths[0], width)
        elif self.kind in ("norm", "rms_norm"):
            width = widths[0]
            fits = self.weight.ndim == 1 and self.weight.size > 0 and width % self.weight.size == 0
        else:
            width = sum(widths) if self.kind == "cat" else max(widths)
            fits = self.weight.shape in ((1,), (width,)) and (self.kind == "cat" or set(widths) <= {1, width})
        if not fits or self.bias.shape not in ((1,), (width,)) or not 0 < width <= MAX_UNITS:
            raise ValueError("a layer does not fit its inputs")
        return width

    def of(self, values: list[Array], xp: ModuleType = np) -> Array:
        """Its output, before the bias, from the `values` of all earlier layers."""
        inputs = [values[source] for source in self.sources]
        if self.kind in BINARY:
            return BINARY[self.kind](xp, *inputs)
        return UNARY[self.kind](xp, inputs[0], xp.asarray(self.weight))


class Layout(Frozen):
    """A network without its weights, which is what a hospital approves."""

    inputs: Annotated[int, Field(ge=1, le=MAX_UNITS)]
    layers: tuple[tuple[str, tuple[int, ...], int], ...]  # each one's kind, sources and width


class Network(Frozen):
    """Its last layer has one unit, in log-odds."""

    embedding: Floats  # from a row's features to the network's inputs
    layers: Annotated[tuple[Layer, ...], Field(min_length=1, max_length=MAX_LAYERS)]

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        if self.embedding.ndim != 2 or not 0 < self.embedding.shape[1] <= MAX_UNITS:
            raise ValueError(f"a network may have {MAX_UNITS:,} inputs")
        if self.layout.layers[-1][2] != 1 or not self.linear:
            raise ValueError("a network needs a linear layer, and one output")
        if self.weights > MAX_WEIGHTS or max(self.tangents, self.units / 8) > MAX_UNITS:
            raise ValueError(
                f"a network may have {MAX_WEIGHTS:,} weights, {8 * MAX_UNITS:,} units, "
                f"and {MAX_UNITS:,} inputs to its linear layers"
            )
        arrays = [self.embedding, *(array for layer in self.layers for array in (layer.weight, layer.bias))]
        if max(np.abs(array).max(initial=0) for array in arrays) > MAX_VALUE:
            raise ValueError("a weight is too large")
        return self

    @property
    def layout(self) -> Layout:
        """A `ValueError` if the layers do not fit each other."""
        widths = [self.embedding.shape[1]]
        for layer in self.layers:
            if max(layer.sources, default=0) >= len(widths):
                raise ValueError("a layer may read only earlier ones")
            widths.append(layer.width(*(widths[source] for source in layer.sources)))
        layers = [(a.kind, a.sources, width) for a, width in zip(self.layers, widths[1:], strict=True)]
        return Layout(inputs=widths[0], layers=tuple(layers))

    @property
    def weights(self) -> int:
        """How many it has."""
        return sum(layer.weight.size for layer in self.layers)

    @property
    def units(self) -> int:
        """How many values all layers work out for a row."""
        return sum(width for _, _, width in self.layout.layers)

    @property
    def linear(self) -> list[Layer]:
        """The linear layers."""
        return [layer for layer in self.layers if layer.kind == "linear"]

    @property
    def tangents(self) -> int:
        """The length of a row's aimed gradient: a value for each input and bias of each linear layer."""
        return sum(len(layer.weight) + 1 for layer in self.linear)

    def run(
        self, inputs: Array, xp: ModuleType = np, linear: Callable[[Layer, Array], Array] | None = None
    ) -> Array:
        """Each row's log-odds. `linear`, if given, stands in for each linear layer's product."""
        values = [inputs.clip(-MAX_VALUE, MAX_VALUE)]
        for layer in self.layers:
            if linear and layer.kind == "linear":
                output = linear(layer, values[layer.sources[0]])
            else:
                output = layer.of(values, xp)
            values.append((output + xp.asarray(layer.bias)).clip(-MAX_VALUE, MAX_VALUE))
        return values[-1][:, 0]
