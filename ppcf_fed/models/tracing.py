"""Reading a user's PyTorch module as layers. What cannot be read so is refused by name."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from pydantic import ValidationError
from torch import Tensor, fx, nn

from ppcf_fed.errors import InputError
from ppcf_fed.frozen import Floats
from ppcf_fed.models.layers import MAX_VALUE, UNARY, Layer, Network
from ppcf_fed.models.networks import tensor

Factory = Callable[[int, int], nn.Module]

TRIAL_ROWS = 7
SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805
UNCHANGING = {"identity", "dropout", "alphadropout", "flatten", "squeeze", "view", "reshape", "contiguous"}
REMEDY = (
    "Build it from Linear, LayerNorm, GroupNorm, RMSNorm, Dropout, sums, products, concatenations and the "
    "activations that docs/networks.md lists."
)


def build(factory: Factory, inputs: int, seed: int = 0) -> nn.Module:
    """The user's module, with dropout off. It leaves torch's own generator as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        try:
            module = factory(inputs, 1)
        except Exception as error:
            raise InputError(
                f"classifier: given {inputs} inputs and 1 output, it raised {error!r}."
            ) from error
        if not isinstance(module, nn.Module):
            raise InputError(f"classifier: it gave a {type(module).__name__}. Give a torch.nn.Module.")
        for name, layer in module.named_modules():
            if list(layer.buffers(recurse=False)):
                raise _refusal(name, type(layer).__name__, "keeps state, which Opacus cannot make private")
        module = module.cpu().float().eval()
        _checked("forward", lambda: module(torch.zeros(TRIAL_ROWS, inputs)))  # lazy layers take shape here
        if not any(weight.requires_grad for weight in module.parameters()):
            raise InputError("classifier: the network has no weight to train. Give it a Linear layer.")
    return module


def trial(factory: Factory, inputs: int) -> Network:
    """The untrained network, by which its layout is checked and approved."""
    return traced(build(factory, inputs), np.zeros((0, inputs)))


@torch.no_grad()
def traced(module: nn.Module, embedding: Floats) -> Network:
    """The module as data. Each layer is checked to give what torch gives, so no option is overlooked."""
    inputs = np.random.default_rng(0).normal(size=(TRIAL_ROWS, embedding.shape[1]))
    whole = nn.Sequential(module)  # or fx would take a module of one layer apart
    reader = _Reader(_checked("forward", lambda: fx.symbolic_trace(whole)), inputs)
    reader.run(tensor(inputs))
    if not _agree(reader.values[-1], module(tensor(inputs))):
        raise InputError(f"classifier: the network's output is not that of its last layer. {REMEDY}")
    if reader.layers and reader.layers[-1].kind in UNARY.keys() - {"linear", "scale"}:
        raise InputError(
            f"classifier: the network ends in a {reader.layers[-1].kind}. Remove it, to give log-odds."
        )
    try:
        return Network(embedding=embedding, layers=tuple(reader.layers))
    except ValidationError as error:
        raise InputError(f"classifier: {error.errors()[0]['msg'].removeprefix('Value error, ')}.") from None


class _Reader(fx.Interpreter):
    """Runs the traced module on made-up rows, and the layers that it is read as beside it."""

    def __init__(self, module: fx.GraphModule, inputs: Floats) -> None:
        super().__init__(module)
        self.extra_traceback = False
        self.layers: list[Layer] = []
        self.values: list[Floats] = [inputs]
        self._places: dict[fx.Node, int] = {}

    def run_node(self, n: fx.Node) -> Any:
        module = self.fetch_attr(str(n.target)) if n.op == "call_module" else None
        label = getattr(n.target, "__name__", str(n.target)) if module is None else type(module).__name__
        name = n.name if module is None else str(n.target).partition(".")[2]
        value = _checked(f"layer {name!r}", lambda: fx.Interpreter.run_node(self, n))
        if n.op == "output" or isinstance(value, int | torch.Size):
            return value
        try:
            place = 0 if n.op == "placeholder" else self._read(label.replace("_", "").lower(), n, module)
        except (LookupError, ValueError, TypeError, AttributeError):
            place = None
        if place is None or not _agree(self.values[place], value):
            raise _refusal(name, label, "cannot be trained privately")
        # From here on with torch's own numbers, so that rounding does not add up.
        self._places[n], self.values[place] = place, _array(value).reshape(TRIAL_ROWS, -1)
        return value

    def _read(self, kind: str, node: fx.Node, module: Any) -> int:
        """Adds the node's layers, and gives the place of its value."""
        first, *others = node.args[0] if kind in ("cat", "concat") else node.args  # type: ignore[misc]
        if kind in ("add", "mul") and not isinstance(first, fx.Node):
            first, others = others[0], [first]
        source = self._places[first]  # type: ignore[index]
        if kind in UNCHANGING:
            return source
        if kind in ("add", "mul") and isinstance(others[0], int | float):
            weight, bias = (1, others[0]) if kind == "add" else (others[0], 0)
            return self._add("scale", [source], weight, bias)
        if kind in ("add", "mul", "cat", "concat"):
            for other in others:
                source = self._add(kind.removeprefix("con"), [source, self._places[other]])  # type: ignore[index]
            return source
        if kind == "linear":
            return self._add(kind, [source], module.weight.T, module.bias)
        if kind in ("layernorm", "groupnorm", "rmsnorm"):
            floors = np.full(getattr(module, "num_groups", 1), module.eps or torch.finfo().eps)
            source = self._add("rms_norm" if kind == "rmsnorm" else "norm", [source], floors)
            weight = 1 if module.weight is None else module.weight
            return self._add("scale", [source], weight, getattr(module, "bias", None))
        if kind == "selu":
            return self._add("scale", [self._add("elu", [source], SELU_ALPHA)], SELU_SCALE)
        options = node.kwargs if module is None else vars(module)
        if kind in ("leakyrelu", "prelu"):
            return self._add("relu", [source], options.get("negative_slope") or module.weight)
        return self._add(kind, [source], options["alpha"] if kind == "elu" else 0)

    def _add(self, kind: str, sources: list[int], weight: Any = 0, bias: Any = None) -> int:
        layer = Layer(kind=kind, sources=tuple(sources), weight=_array(weight), bias=_array(bias))
        layer.width(*(self.values[source].shape[1] for source in sources))
        self.layers.append(layer)
        self.values.append((layer.of(self.values) + layer.bias).clip(-MAX_VALUE, MAX_VALUE))
        return len(self.layers)


def _array(value: Any) -> Floats:
    value = value.detach().numpy() if isinstance(value, Tensor) else value
    return np.array(0 if value is None else value, float, ndmin=1)


def _agree(ours: Floats, theirs: Any) -> bool:
    if not isinstance(theirs, Tensor) or ours.shape not in (theirs.shape, (*theirs.shape, 1)):
        return False
    return bool(np.abs(ours.ravel() - _array(theirs).ravel()).max() <= 1e-3 * (1 + np.abs(ours).max()))


def _checked(part: str, call: Callable[[], Any]) -> Any:
    try:
        return call()
    except Exception as error:
        raise InputError(f"classifier: the network's {part} raised {error!r}. {REMEDY}") from error


def _refusal(name: str, label: str, fault: str) -> InputError:
    return InputError(f"classifier: {label}{f' (layer {name!r})' if name else ''} {fault}. {REMEDY}")
