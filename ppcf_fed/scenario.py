"""One run's description, as its YAML file gives it."""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, field_validator, model_validator

from ppcf_fed.errors import InputError, suggest
from ppcf_fed.frozen import Frozen
from ppcf_fed.inputs.documents import Document, Key, read_document
from ppcf_fed.privacy.ledger import Limit
from ppcf_fed.privacy.trust import Trust
from ppcf_fed.schema import Name, Schema, require_distinct

MAX_HOSPITALS = 10_000
MAX_SYNTHETIC_ROWS = 2_000_000

Seed = Annotated[int, Field(ge=0, lt=2**63)]

# A wheel holds the scenarios inside the package, and a checkout holds them beside it.
_PACKAGE = Path(__file__).parent
BUNDLED = (_PACKAGE if (_PACKAGE / "scenarios").is_dir() else _PACKAGE.parent) / "scenarios"
_PATHS: list[Key] = [("data", "train"), ("data", "test"), ("hospitals", "files")]


class Section(Frozen):
    @model_validator(mode="before")
    @classmethod
    def _empty_is_default(cls, keys: Any) -> Any:
        if isinstance(keys, dict):
            return {key: value for key, value in keys.items() if value is not None}
        return keys


class Data(Section):
    train: Path | None = None
    test: Path | None = None
    table_schema: Schema = Field(alias="schema")


class ByColumn(Section):
    column: Name
    names: Annotated[tuple[Name, ...], Field(max_length=MAX_HOSPITALS)] = ()

    @model_validator(mode="after")
    def _names_are_public(self) -> Self:
        if not self.names:
            raise ValueError(
                "add `names: [...]`. Hospitals' names are published, so are not read from the data"
            )
        require_distinct(self.names, "hospital")
        return self


Split = Annotated[
    Annotated[Literal["iid", "label-skew", "size-skew"], Tag("<name>")]
    | Annotated[ByColumn, Tag("<column>")],
    Discriminator(lambda split: "<column>" if isinstance(split, dict | ByColumn) else "<name>"),
]


class Hospitals(Section):
    count: Annotated[int, Field(ge=1, le=MAX_HOSPITALS)] | None = None
    split: Split = "iid"
    concentration: Annotated[float, Field(ge=0.01, le=1000)] = 0.5
    files: Annotated[tuple[Path, ...], Field(min_length=1, max_length=MAX_HOSPITALS)] | None = None

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Self:
        if self.files and self.split != "iid":
            raise ValueError("`files` are already split among hospitals. Remove `split`")
        require_distinct((str(path.resolve()) for path in self.files or ()), "file")
        if self.count not in (None, len(self.names)):
            raise ValueError(
                f"`count` is {self.count}, but {len(self.names)} hospitals are listed. Remove it"
            )
        return self

    @property
    def names(self) -> list[str]:
        if self.files:
            stems = [path.stem for path in self.files]
            distinct = len(set(stems)) == len(stems)
            return stems if distinct else [f"{stem}-{n}" for n, stem in enumerate(stems, 1)]
        if isinstance(self.split, ByColumn):
            return list(self.split.names)
        return [f"hospital-{n + 1}" for n in range(self.count or 5)]


class Privacy(Section):
    epsilon: Annotated[float, Field(gt=0, le=1000)] = 1.0
    delta: Annotated[float, Field(ge=1e-12, le=0.01)] = 1e-6
    trust: Trust = "secure"
    colluding: Annotated[int, Field(ge=0, le=MAX_HOSPITALS)] = 1
    noise_seed: Seed | None = None

    @field_validator("epsilon")
    @classmethod
    def _can_be_reached(cls, epsilon: float) -> float:
        if epsilon < 0.001:
            raise ValueError("nothing can be learned below 0.001. Raise it")
        return epsilon


class Synthesizer(Section):
    kind: Literal["dp-ctgan"] = "dp-ctgan"
    discriminators: Literal["both", "wide", "deep"] = "both"
    rows: Annotated[int, Field(ge=1, le=MAX_SYNTHETIC_ROWS)] = 20_000


class ClassifierOptions(Section):
    threshold: Literal["balanced"] | float = "balanced"

    @field_validator("threshold", mode="wrap")
    @classmethod
    def _is_a_risk(cls, text: Any, validate: Any) -> Any:
        try:
            if (threshold := validate(text)) == "balanced" or 0 < threshold < 1:
                return threshold
        except ValueError:
            pass
        raise ValueError("write `balanced`, or a risk between 0 and 1 such as 0.15")


class Explanations(Section):
    method: Literal["search"] = "search"
    source: Literal["synthetic"] = "synthetic"


class Training(Frozen):
    """What the server is told: no path, no row and no noise seed."""

    table_schema: Schema
    hospitals: int
    limit: Limit
    trust: Trust
    colluding: int
    synthesizer: Synthesizer
    classifier: ClassifierOptions
    seed: int


class Scenario(Section):
    data: Data
    hospitals: Hospitals = Hospitals()
    privacy: Privacy = Privacy()
    synthesizer: Synthesizer = Synthesizer()
    classifier: ClassifierOptions = ClassifierOptions()
    explanations: Explanations = Explanations()
    runtime: Literal["local"] = "local"
    seed: Seed = 0

    @model_validator(mode="after")
    def _has_one_source_of_rows(self) -> Self:
        if (self.data.train is None) == (self.hospitals.files is None):
            raise ValueError("give either `data.train` or `hospitals.files`, and not both")
        return self

    def training(self, hospitals: int) -> Training:
        limit = Limit(
            epsilon=None if self.privacy.trust == "none" else self.privacy.epsilon,
            delta=self.privacy.delta,
            # Only the long training of `deep` samples its batches, for which Rényi DP gives credit.
            accounting="renyi" if self.synthesizer.discriminators == "deep" else "gaussian",
        )
        return Training(
            table_schema=self.data.table_schema,
            hospitals=hospitals,
            limit=limit,
            trust=self.privacy.trust,
            colluding=self.privacy.colluding,
            synthesizer=self.synthesizer,
            classifier=self.classifier,
            seed=self.seed,
        )


def load_scenario(
    source: str | Path | Mapping[str, Any], settings: Iterable[tuple[str, Any]] = ()
) -> Scenario:
    """A file, a bundled scenario's name or a mapping, with each dotted key of `settings` replaced."""
    if isinstance(source, Mapping):
        document, folder = Document("scenario", deepcopy(dict(source))), Path()
    else:
        path = _locate(Path(source))
        document, folder = read_document(path), path.parent
    if not isinstance(document.tree, dict):
        raise InputError(
            f"{document.source}: not a scenario. It needs at least `data:`, with `train` and `schema`."
        )
    _follow_paths(document, folder)
    for key, value in settings:
        document.graft(tuple(key.split(".")), Document(f"--set {key}", deepcopy(value)))
        _follow_paths(document, Path())
    return document.validate(Scenario)


def _locate(path: Path) -> Path:
    if path.is_file():
        return path
    bundled = {file.stem: file for file in sorted(BUNDLED.glob("*.yaml"))}
    if str(path) not in bundled:
        raise InputError(f"{path}: no such scenario file or bundled scenario. {suggest(path.stem, bundled)}")
    return bundled[str(path)]


def _follow_paths(document: Document, folder: Path) -> None:
    """Anchor relative paths at `folder`, and read a schema that is given as a path."""

    def anchored(path: Any) -> Any:
        if isinstance(path, list):
            return list(map(anchored, path))
        return (folder / Path(path).expanduser()).absolute() if isinstance(path, str | Path) else path

    for section, key in _PATHS:
        if (paths := document.get((section, key))) is not None:
            document.tree[section][key] = anchored(paths)
    if isinstance(schema := anchored(document.get(("data", "schema"))), Path):
        document.graft(("data", "schema"), read_document(schema))
