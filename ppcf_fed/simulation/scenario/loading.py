"""From a file, a bundled name or a mapping to a scenario, or to each scenario of its sweep."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass
from itertools import permutations, product
from pathlib import Path
from typing import Any

from ppcf_fed.data.documents import Document, Key, read_document, read_list
from ppcf_fed.data.readers.named import Export, NamedFrame, Table, as_table, is_frame
from ppcf_fed.errors import InputError, suggest
from ppcf_fed.frozen import Frozen
from ppcf_fed.settings import Seed
from ppcf_fed.simulation.scenario.attacks import by_name
from ppcf_fed.simulation.scenario.model import Data, MappedFile, Scenario

MAX_RUNS = 2_000

# A wheel holds the scenarios inside the package, and a checkout holds them beside it.
_PACKAGE = Path(__file__).parents[2]
BUNDLED = (_PACKAGE if (_PACKAGE / "scenarios").is_dir() else _PACKAGE.parent) / "scenarios"
_PATHS: list[Key] = [("data", "train"), ("data", "test"), ("hospitals", "files")]
_NAMES: Key = ("hospitals", "split", "names")

Source = str | Path | Mapping[str, Any]
Settings = Iterable[tuple[str, Any]]


@dataclass(frozen=True)
class Variant:
    settings: dict[str, Any]  # the swept keys' values, as written
    scenario: Scenario


def load_scenario(source: Source, settings: Settings = ()) -> Scenario:
    """The scenario without its sweep, with each dotted key of `settings` replaced."""
    return read_source(source, settings)[0].validate(Scenario)


def load_tables_part(source: Source, settings: Settings = ()) -> Scenario:
    """Only what it takes to read the tables, whatever is wrong with the rest."""
    document = read_source(source, settings)[0]
    hospitals = {
        key: value for key in ("files", "split", "ids") if (value := document.get(("hospitals", key)))
    }
    data = document.get(("data",))
    known = {field.alias or name for name, field in Data.model_fields.items()}
    data = {key: value for key, value in data.items() if key in known} if isinstance(data, dict) else data
    document.tree = {"data": data, "hospitals": hospitals, "privacy": {"trust": "none"}}
    return document.validate(Scenario)


def load_variants(source: Source, settings: Settings = ()) -> list[Variant]:
    """Every combination of the sweep's values, all checked. With no sweep, one variant with no settings."""
    document, sweep = read_source(source, settings)
    if (runs := math.prod(len(axis.values) for axis in sweep.values())) > MAX_RUNS:
        raise InputError(
            f"{document.source}: sweep: {runs:,} runs are over the limit of {MAX_RUNS:,}. Split it."
        )
    variants = []
    for values in product(*(axis.values for axis in sweep.values())):
        variant = deepcopy(document)
        replaced: set[str] = set()
        for (swept, axis), whole in zip(sweep.items(), values, strict=True):
            for key, value in _spread(swept, whole):
                if any(
                    f"{a}.".startswith(f"{b}.") for other in replaced for a, b in permutations([key, other])
                ):
                    raise InputError(f"{axis.place}: sweep: {key} is swept twice. Remove one.")
                replaced.add(key)
                _replace(variant, key, value, axis.place, axis.folder)
        variants.append(Variant(dict(zip(sweep, values, strict=True)), variant.validate(Scenario)))
    return variants


@dataclass(frozen=True)
class _Axis:
    values: list[Any]
    place: str
    folder: Path  # that its paths are relative to


class _Seeded(Frozen):
    seed: Seed


def read_source(source: Source, settings: Settings) -> tuple[Document, dict[str, _Axis]]:
    if isinstance(source, Mapping):
        document, folder = Document("scenario", _copy(source, "scenario")), Path()
    else:
        path = _locate(Path(source))
        document, folder = read_document(path), path.parent
    if not isinstance(document.tree, dict):
        raise InputError(f"{document.source}: not a scenario. It needs `data:`, with `train` and `schema`.")
    sweep = dict(_axes(document.tree.pop("sweep", None), ("sweep",), document, folder))
    _follow_paths(document, folder)
    for key, value in (pair for setting in settings for pair in _spread(*setting)):
        section, _, swept = key.partition(".")
        if section == "sweep":
            given = _axes(value, tuple(filter(None, (section, swept))), Document(f"--set {key}"), Path())
            sweep = (sweep if swept else {}) | dict(given)
        else:
            sweep.pop(key, None)
            _replace(document, key, value, f"--set {key}", Path())
    if repeats := sweep.pop("repeats", None):
        if "seed" in sweep:
            raise InputError(f"{repeats.place}: sweep: `repeats` and `seed` both set the seeds. Remove one.")
        first = Document(document.source, {"seed": document.tree.get("seed", 0)}, document.places)
        seeds = [first.validate(_Seeded).seed + repeat for repeat in repeats.values]
        sweep["seed"] = _Axis(seeds, repeats.place, folder)
    return document, sweep


def _axes(tree: Any, key: Key, document: Document, folder: Path) -> Iterator[tuple[str, _Axis]]:
    """A sweep's keys may be dotted or nested."""
    name, place = ".".join(key[1:]), document.place(key)
    if isinstance(tree, dict):
        for inner, values in tree.items():
            yield from _axes(values, (*key, str(inner)), document, folder)
    elif not name:
        if tree is not None:
            raise InputError(f"{place}: sweep: expected keys with lists, as in `privacy.epsilon: [0.5, 1]`.")
    elif name == "repeats":
        if not str(tree).isdecimal() or not 1 <= int(str(tree)[:9]) <= MAX_RUNS:
            raise InputError(f"{place}: sweep.repeats: give a whole number from 1 to {MAX_RUNS:,}.")
        yield name, _Axis(list(range(int(tree))), place, folder)
    elif name.partition(".")[0] in ("runtime", "ray"):
        raise InputError(f"{place}: sweep.{name}: where a sweep runs cannot be swept. Set it outside.")
    elif not isinstance(tree, list | tuple | range) or not tree or len(set(map(str, tree))) < len(tree):
        raise InputError(f"{place}: sweep.{name}: expected a list of different values, as in [a, b].")
    else:
        yield name, _Axis(list(tree), place, folder)


def _spread(key: str, value: Any) -> list[tuple[str, Any]]:
    """A section is set key by key. Replaced whole, `privacy` would fall back to the default ε unasked."""
    if isinstance(value, dict) and "." not in key and key != "sweep":
        return [(f"{key}.{inner}", part) for inner, part in value.items()]
    return [(key, value)]


def _replace(document: Document, key: str, value: Any, place: str, folder: Path) -> None:
    if key.startswith("attacks."):  # a list of attacks would otherwise be replaced whole
        document.tree["attacks"] = by_name(document.tree.get("attacks"))
    document.graft(tuple(key.split(".")), Document(place, _copy(value, key)))
    _follow_paths(document, folder)


def _copy(tree: Any, key: str) -> Any:
    """A caller's own values, to change freely. Each frame is left as it is, and named after its key."""
    if is_frame(tree):
        return NamedFrame(tree, key.removeprefix("scenario."))
    if key.endswith("hospitals.files") and isinstance(tree, list | tuple):
        return [named_file(table, f"hospital-{n}") for n, table in enumerate(tree, 1)]
    if key.endswith("hospitals.files") and isinstance(tree, Mapping) and all(map(_has_frame, tree.values())):
        return [named_file(frame, str(name)) for name, frame in tree.items()]
    if isinstance(tree, Mapping):
        return {name: _copy(inner, f"{key}.{name}") for name, inner in tree.items()}
    return deepcopy(tree)


def named_file(file: Any, name: str) -> Any:
    """A copy of an entry of `hospitals.files`, in which a frame has the hospital's name."""
    if isinstance(file, Mapping):
        return {key: _copy(inner, name) for key, inner in file.items()}
    return _copy(file, name)


def own_table(table: Any, name: str) -> Table:
    """A caller's frame or path, or `{"file": table, "columns": mapping}`."""
    if not isinstance(table, Mapping):
        return as_table(table, name)
    entry = Document(name, named_file(table, name)).validate(MappedFile)
    return Export(entry.file, entry.columns)


def _has_frame(file: Any) -> bool:
    return is_frame(file.get("file") if isinstance(file, Mapping) else file)


def _locate(path: Path) -> Path:
    if path.is_file():
        return path
    bundled = {file.stem: file for file in sorted(BUNDLED.glob("*.yaml"))}
    if str(path) not in bundled:
        raise InputError(f"{path}: no such scenario file or bundled scenario. {suggest(path.stem, bundled)}")
    return bundled[str(path)]


def _follow_paths(document: Document, folder: Path) -> None:
    """Anchor relative paths at `folder`, and read a schema or a list of names that is given as a path."""

    def anchored(path: Any) -> Any:
        if isinstance(path, list):
            return list(map(anchored, path))
        if isinstance(path, dict) and "file" in path:
            return path | {"file": anchored(path["file"])}
        return (folder / os.path.expanduser(path)).absolute() if isinstance(path, str | Path) else path

    for section, key in _PATHS:
        if (paths := document.get((section, key))) is not None:
            document.tree[section][key] = anchored(paths)
    if str(model := document.get(("explanations", "model"))).lower().endswith(".onnx"):
        document.tree["explanations"]["model"] = anchored(model)
    if isinstance(names := anchored(document.get(_NAMES)), Path):
        document.graft(_NAMES, read_list(names))
    if isinstance(schema := anchored(document.get(("data", "schema"))), Path):
        document.graft(("data", "schema"), read_document(schema))
