"""The one registry. A name leads to a built-in, a registered class or an installed entry point, and to
nothing else: so no scenario, release or message can have a module of its own choosing imported.
"""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pkgutil import resolve_name
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from ppcf_fed.errors import InputError, suggest

Kind = Literal["synthesizers", "classifiers", "explainers", "attacks"]

# As text, so that only the one in use is imported.
BUILT_IN: dict[Kind, dict[str, str]] = {
    "synthesizers": dict.fromkeys(
        ["dp-ctgan", "dp-gan", "dp-wgan", "dp-cgan"], "ppcf_server.ctgan.synthesizer:DpCtgan"
    ),
    "classifiers": dict.fromkeys(
        ["auto", "logistic", "mlp"], "ppcf_server.classifier.training:CorrectedClassifier"
    ),
    "attacks": {
        name: f"ppcf_fed.evaluation.attacks.{name}:{name.capitalize()}"
        for name in ("membership", "linkage", "property", "extraction", "audit")  # in the order that they run
    },
    "explainers": {
        name: f"ppcf_fed.explain.methods.{name}:{name.title()}"
        for name in ("search", "wachter", "dice", "moc", "nearest")
    },
}

_registered: dict[Kind, dict[str, Any]] = {kind: {} for kind in BUILT_IN}


def register(kind: Kind, name: str, plugin: Any) -> None:
    """Make a class known by a name in this process, as an entry point does wherever it is installed.

    Args:
        kind: `synthesizers`, `classifiers`, `explainers` or `attacks`.
        name: What a scenario or a setting calls it. It cannot be a built-in's.
        plugin: The class.

    Example:
        ppcf_fed.plugins.register("synthesizers", "mst", Mst)
    """
    if kind not in BUILT_IN:
        raise InputError(f"There are no plug-ins of the kind {kind!r}. {suggest(kind, BUILT_IN)}")
    if name in BUILT_IN[kind]:
        raise InputError(f"{name!r} is built in. Register yours under another name.")
    _registered[kind][name] = plugin


@contextmanager
def lent(kind: Kind, plugin: Any) -> Iterator[str]:
    """A name under which a class, an instance or a network is registered for the length of the block."""
    is_class = isinstance(plugin, type) or is_network(plugin)
    name = getattr(plugin, "__name__", type(plugin).__name__).replace("<lambda>", "network")
    while name in BUILT_IN[kind] or name in _registered[kind]:
        name += "_"
    register(kind, name, plugin if is_class else lambda: plugin)
    try:
        yield name
    finally:
        del _registered[kind][name]


def is_network(plugin: Any) -> bool:
    """Whether it is no class with a `fit`, but what builds a PyTorch module from `(inputs, outputs)`."""
    try:
        inspect.signature(plugin).bind(1, 1)
    except (TypeError, ValueError):
        return False
    return not hasattr(plugin, "fit") and not hasattr(plugin, "_modules")  # a built module has those


def network(name: str) -> Any:
    """What builds the network of this name, or None if it is another kind of classifier."""
    if name in BUILT_IN["classifiers"]:
        return None
    return plugin if is_network(plugin := find("classifiers", name)) else None


def names(kind: Kind) -> list[str]:
    """Every name of this kind, the built-ins first. Nothing is imported."""
    return list(dict.fromkeys([*BUILT_IN[kind], *_registered[kind], *_installed(kind)]))


def require(kind: Kind, name: str) -> str:
    """The name, if it is known. Nothing is imported."""
    if name not in BUILT_IN[kind] and name not in names(kind):
        raise InputError(
            f"{name[:60]!r} is not a built-in or installed {kind[:-1]}. {suggest(name, names(kind))}"
        )
    return name


def find(kind: Kind, name: str) -> Any:
    """The class of this name."""
    if require(kind, name) in BUILT_IN[kind]:
        return resolve_name(BUILT_IN[kind][name])
    if name in _registered[kind]:
        return _registered[kind][name]
    target, *others = sorted(_installed(kind)[name])
    if others:
        raise InputError(f"{target} and {others[0]} are both installed as {name!r}. Uninstall one.")
    try:
        return resolve_name(target)
    except (ImportError, AttributeError) as error:
        raise InputError(f"The {kind[:-1]} {name!r} cannot be loaded ({error}). Install it again.") from error


def build(kind: Kind, name: str, options: Mapping[str, Any]) -> Any:
    """An instance. YAML gives text, so each option takes its parameter's type, or that of its default."""
    plugin = find(kind, name)
    if kind == "classifiers" and is_network(plugin):
        raise InputError(f"options: {name} is a network, which takes none. Remove them.")
    signature = inspect.signature(plugin, eval_str=True)
    try:
        signature.bind(**options)
    except TypeError as error:
        known = ", ".join(signature.parameters) or "none"
        raise InputError(f"options: {name} {error}. Its options are: {known}.") from None
    return plugin(
        **{key: _typed(key, value, signature.parameters.get(key)) for key, value in options.items()}
    )


def _typed(key: str, value: Any, parameter: inspect.Parameter | None) -> Any:
    if parameter is None or not isinstance(value, str | list | dict):
        return value
    expected = parameter.annotation
    if expected is parameter.empty:
        expected = type(parameter.default) if isinstance(parameter.default, int | float) else Any
    try:
        return TypeAdapter(expected).validate_python(value)
    except ValidationError as error:
        raise InputError(f"options.{key}: {error.errors()[0]['msg']}.") from None


@cache
def _installed(kind: Kind) -> dict[str, set[str]]:
    from importlib.metadata import entry_points  # slow, and the built-ins do without

    found: dict[str, set[str]] = {}
    for point in entry_points(group=f"ppcf_fed.{kind}"):
        found.setdefault(point.name, set()).add(point.value)
    return found
