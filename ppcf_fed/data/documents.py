"""YAML as people type it, checked against a model, with every fault located.

Scalars stay text until the model gives them a type, so `1e-5` is a number where a number belongs,
and `no` or `01` is a category where a category belongs.
"""

import codecs
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, get_args

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from ppcf_fed.data.files import read_bytes
from ppcf_fed.errors import InputError, suggest
from ppcf_fed.frozen import Record

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_VALUES = 100_000  # once aliases are expanded
MAX_CHARACTERS = 5_000_000  # likewise

Key = tuple[str, ...]

_TEXT, _NULL, _MERGE = (f"tag:yaml.org,2002:{name}" for name in ("str", "null", "merge"))


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Builds text, lists, mappings and None, whatever the tags say."""

    yaml_constructors: ClassVar = {_NULL: lambda loader, node: None}
    yaml_multi_constructors: ClassVar[dict[str, Any]] = {}
    yaml_implicit_resolvers: ClassVar = {None: [(_NULL, re.compile("(~|null|)$"))]}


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
            record = model.model_validate(self.tree)
        except ValidationError as error:
            # A list whose only item is wrong is not also too short.
            named = [
                fault for fault in error.errors()[:50] if fault["type"] != "too_short" or not fault["input"]
            ]
            raise InputError(*(self.describe(model, fault) for fault in named or error.errors())) from None
        if faults := list(self._lost_thousands(self.tree, record.model_dump(), ())):
            raise InputError(*faults)
        return record

    def _lost_thousands(self, written: Any, read: Any, key: Key) -> Iterator[str]:
        """Where a whole number belongs, pydantic reads 20.000 as 20."""
        if isinstance(written, dict) and isinstance(read, dict):
            for name, inner in written.items():
                yield from self._lost_thousands(inner, read.get(name), (*key, str(name)))
        elif isinstance(written, str) and type(read) is int and re.fullmatch(r"[1-9]\d{0,2}\.000", written):
            problem = f"{written!r} could mean {read} or {read * 1000}. Write it with digits only."
            yield f"{self.place(key)}: {'.'.join(key)}: {problem}"

    def describe(self, model: type[BaseModel], fault: ErrorDetails) -> str:
        """One of pydantic's faults, as its place, its key, what is wrong and the remedy."""
        # Pydantic puts the tag of a union's member, which we write as <tag>, into the path.
        key = tuple(part[:200] for part in map(str, fault["loc"]) if part[:1] + part[-1:] != "<>")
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
        elif fault["type"] == "string_type" and fault["input"] is None:
            problem = 'this is empty. Write a name; one that is spelled null needs quotes: "null".'
        elif fault["type"] in ("int_parsing", "float_parsing"):
            kind, example = ("whole number", "20000") if fault["type"] == "int_parsing" else ("number", "0.5")
            problem = (
                f"{fault['input'][:60]!r} is not a {kind}. Write it like {example}, with no comma or unit."
            )
        elif fault["type"].startswith("date_"):
            problem = "expected a date, written like 2024-12-31."
        elif fault["type"] == "value_error":
            problem = str(fault["ctx"]["error"])
        else:
            problem = fault["msg"].replace("Input should", "should").replace("Tuple should", "should")
            if isinstance(fault["input"], str | int | float):
                problem = f"{str(fault['input'])[:60]!r} {problem}"
        ending = "" if problem.endswith((".", "?")) else "."
        return ": ".join(filter(None, [self.place(key), ".".join(key), problem + ending]))


def read_document(path: Path) -> Document:
    return parse_document(read_bytes(path, MAX_BYTES, "Name a scenario or a schema"), str(path))


def read_list(path: Path) -> Document:
    """A text file with one name on each line that is not blank."""
    content = read_bytes(path, MAX_BYTES, "Name a file with one name on each line")
    try:
        lines = enumerate(_decoded(content).splitlines(), 1)
    except UnicodeDecodeError:
        raise InputError(f"{path}: not text in the UTF-8 encoding. Save it as UTF-8.") from None
    names = {number: name for number, line in lines if (name := line.strip().strip('"'))}
    places: dict[Key, str] = {(str(at),): f"{path}, line {number}" for at, number in enumerate(names)}
    return Document(str(path), list(names.values()), places)


def _decoded(content: bytes) -> str:
    utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = content.decode("utf-16" if utf16 else "utf-8").removeprefix("\N{BYTE ORDER MARK}")
    return text.replace("\N{NO-BREAK SPACE}", " ")  # as pasted from a web page


def parse_document(content: bytes | str, source: str, *, numbered: bool = True) -> Document:
    if len(content) > MAX_BYTES:
        raise InputError(f"{source}: over {MAX_BYTES:,} bytes, too large for a scenario or a schema.")
    content = content if isinstance(content, bytes) else content.encode(errors="surrogatepass")
    document = Document(source)
    too_much = InputError(
        f"{source}: nested over {MAX_DEPTH} deep, or over {MAX_VALUES:,} values "
        f"or {MAX_CHARACTERS:,} characters. Simplify it."
    )

    def place(line: int) -> str:
        return f"{source}, line {line + 1}" if numbered else source

    try:
        text = _decoded(content)
        _check_size(text)
        if root := yaml.compose(text, _Loader):
            document.places = _places(root, place)
            # The copy parts aliases from their anchors, so that a graft changes only one of them.
            document.tree = json.loads(json.dumps(_Loader("").construct_document(root)))
    except UnicodeDecodeError as error:
        line = len(content[: error.start + 1].splitlines()) - 1
        raise InputError(f"{place(line)}: not text in the UTF-8 encoding. Save it as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in str(error.problem):  # newer libyaml has a limit of its own
            raise too_much from None
        mark, opened = error.problem_mark, error.context_mark
        since = f" from line {opened.line + 1}" if mark and opened and opened.line != mark.line else ""
        context = f"{error.context}{since}, " if error.context else ""
        raise InputError(
            f"{place(mark.line) if mark else source}: not valid YAML: {context}{error.problem}. "
            "Check brackets and quotes; indent with spaces, not tabs."
        ) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, text.find(chr(error.character)))
        remedy = "" if error.character else " Save it as UTF-8."  # a NUL is a sign of UTF-16
        raise InputError(
            f"{place(line)}: remove the control character {chr(error.character)!r}.{remedy}"
        ) from None
    except RecursionError:
        raise too_much from None
    return document


def _places(root: yaml.Node, place: Callable[[int], str]) -> dict[Key, str]:
    """Where each key and item stands. Refuses what the constructor would expand, or silently drop."""
    places: dict[Key, str] = {}
    pending: list[tuple[Key, yaml.Node]] = [((), root)]
    characters = 0
    for key, node in pending:
        characters += len(node.value) + sum(map(len, key[-1:]))
        if len(key) > MAX_DEPTH or len(pending) > MAX_VALUES or characters > MAX_CHARACTERS:
            raise RecursionError
        for index, item in enumerate(node.value if isinstance(node, yaml.SequenceNode) else ()):
            places[(*key, str(index))] = place(item.start_mark.line)
            pending.append(((*key, str(index)), item))
        for name, value in node.value if isinstance(node, yaml.MappingNode) else ():
            here = place(name.start_mark.line)
            if not isinstance(name, yaml.ScalarNode):
                raise InputError(f"{here}: a key must be plain text. Remove the brackets around it.")
            if (*key, name.value) in places:
                raise InputError(f"{here}: {name.value!r} is given twice. Remove one.")
            inline = isinstance(node, yaml.MappingNode) and node.flow_style
            if inline and value.tag == _NULL and not value.value:  # {epsilon:2}, or {epsilon: 1,5}
                raise InputError(
                    f"{here}: {name.value[:60]!r} has no value. "
                    "Write `key: value` with a space after the colon, and decimals with a point."
                )
            name.tag = _MERGE if name.value == "<<" else _TEXT
            places[(*key, name.value)] = here
            pending.append(((*key, name.value), value))
    return places


def _check_size(text: str) -> None:
    """Stop early, and before libyaml's composer, which recurses in C without a limit."""
    depth = 0
    for count, event in enumerate(yaml.parse(text, _Loader)):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH + 1 or count > 3 * MAX_VALUES:  # a key, a start and an end for each value
            raise RecursionError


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
