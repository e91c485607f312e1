"""YAML as people type it, checked against a model, with every fault located.

Scalars stay text until the model gives them a type, so `1e-5` is a number where a number belongs,
and `no` or `01` is a category where a category belongs.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from ppcf_fed.errors import InputError, suggest
from ppcf_fed.frozen import Record

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_VALUES = 100_000  # once aliases are expanded

Key = tuple[str, ...]


@dataclass
class Document:
    """A tree of mappings, lists and text that remembers where each part was written."""

    source: str
    tree: Any = None
    places: dict[Key, str] = field(default_factory=dict)

    def get(self, key: Key) -> Any:
        branch = self.tree
        for part in key:
            branch = branch.get(part) if isinstance(branch, dict) else None
        return branch

    def graft(self, key: Key, other: "Document") -> None:
        """Put another document at `key`, in place of whatever was there."""
        branch = self.tree
        for part in key[:-1]:
            if not isinstance(branch.get(part), dict):
                branch[part] = {}
            branch = branch[part]
        branch[key[-1]] = other.tree
        self.places = {old: place for old, place in self.places.items() if old[: len(key)] != key}
        self.places |= {key: other.source} | {key + inner: place for inner, place in other.places.items()}

    def place(self, key: Key) -> str:
        known = (self.places.get(key[:length]) for length in range(len(key), 0, -1))
        return next(filter(None, known), self.source)

    def validate(self, model: type[Record]) -> Record:
        try:
            return model.model_validate(self.tree)
        except ValidationError as error:
            raise InputError(*(self._describe(model, fault) for fault in error.errors()[:50])) from None

    def _describe(self, model: type[BaseModel], fault: ErrorDetails) -> str:
        # Pydantic puts the tag of a union's member, which we write as <tag>, into the path.
        key = tuple(part for part in map(str, fault["loc"]) if part[:1] + part[-1:] != "<>")
        if fault["type"] == "extra_forbidden":
            problem = f"unknown key. {suggest(key[-1], _keys_at(model, key[:-1]))}"
        elif fault["type"] == "missing":
            problem = "this is required. Add it."
        elif fault["type"] in ("model_type", "dict_type"):
            problem = "expected keys with values, written as `key: value`."
        elif fault["type"] == "tuple_type":
            problem = "expected a list, written as [a, b]."
        elif fault["type"] == "string_pattern_mismatch":
            problem = "remove the control character from this name."
        elif fault["type"] == "value_error":
            problem = str(fault["ctx"]["error"])
        else:
            problem = fault["msg"].replace("Input should", "should").replace("Tuple should", "should")
            if isinstance(fault["input"], str | int | float):
                problem = f"{str(fault['input'])[:60]!r} {problem}"
        ending = "" if problem.endswith((".", "?")) else "."
        return ": ".join(filter(None, [self.place(key), ".".join(key), problem + ending]))


def read_document(path: Path) -> Document:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    return parse_document(content, str(path))


def parse_document(content: bytes | str, source: str, *, numbered: bool = True) -> Document:
    if len(content) > MAX_BYTES:
        raise InputError(f"{source}: over {MAX_BYTES:,} bytes, too large for a scenario or a schema.")
    document = Document(source)
    allowance = iter(range(MAX_VALUES))

    def build(node: yaml.Node, key: Key) -> Any:
        if len(key) > MAX_DEPTH or next(allowance, None) is None:
            raise RecursionError
        if isinstance(node, yaml.SequenceNode):
            return [build(item, (*key, str(index))) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.ScalarNode):
            return None if not node.style and node.value in ("", "~", "null") else node.value
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for name, value in node.value:
            place = f"{source}, line {name.start_mark.line + 1}" if numbered else source
            if not isinstance(name, yaml.ScalarNode):
                raise InputError(f"{place}: a key must be plain text.")
            if name.value in own:
                raise InputError(f"{place}: {name.value!r} is given twice. Remove one.")
            built = build(value, (*key, name.value))
            if name.value == "<<" and isinstance(built, dict):
                merged |= built
            else:
                own[name.value] = built
                document.places[(*key, name.value)] = place
        return merged | own

    try:
        root = yaml.compose(content, yaml.BaseLoader)
        document.tree = None if root is None else build(root, ())
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark and numbered else ""
        raise InputError(
            f"{source}{line}: not valid YAML: {error.problem}. Check brackets and quotes; indent with spaces."
        ) from None
    except yaml.YAMLError:
        raise InputError(f"{source}: not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise InputError(
            f"{source}: nested over {MAX_DEPTH} deep, or over {MAX_VALUES:,} values. Simplify it."
        ) from None
    return document


def _keys_at(model: type[BaseModel], key: Key) -> list[str]:
    models = [model]
    for part in key:
        fields = [f for m in models for name, f in m.model_fields.items() if part == (f.alias or name)]
        if fields:  # otherwise the part is a name of the user's, such as a column's
            models = [inner for f in fields for inner in _models_in(f.annotation)]
    return list(dict.fromkeys(f.alias or name for m in models for name, f in m.model_fields.items()))


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for inner in get_args(annotation):
        yield from _models_in(inner)
