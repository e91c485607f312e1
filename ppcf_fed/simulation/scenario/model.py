"""One run's description, as its YAML file gives it."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Discriminator, Field, Tag, model_validator

from ppcf_fed.data.readers.ids import Identity
from ppcf_fed.data.readers.mapping import Mappings
from ppcf_fed.data.readers.named import Export, NamedFrame, TableKey
from ppcf_fed.data.schema import Category, Name, Schema, require_distinct
from ppcf_fed.errors import suggest
from ppcf_fed.frozen import added
from ppcf_fed.privacy.ledger import Limit
from ppcf_fed.settings import MAX_HOSPITALS, Evaluation, Section, Simulated, Training
from ppcf_fed.simulation.scenario.attacks import Attacks, Explanations


class Data(Section, Identity):
    train: TableKey | None = None
    """The table of all hospitals' patients, which `hospitals.split` deals out."""
    test: TableKey | None = None
    """Other patients to test on. Without it, a fifth of the patients are held out."""
    needs: Annotated[str, Field(max_length=1_000)] | None = None  # said to whoever names no table
    table_schema: Schema = Field(alias="schema")
    subgroups: tuple[Name, ...] | None = None
    encoding: Name = "utf-8"
    skip_unknown_outcomes: bool = False

    @model_validator(mode="after")
    def _ids_stay_out_of_the_release(self) -> Self:
        if self.patient_id and self.patient_id.casefold() in map(str.casefold, self.table_schema.columns):
            raise ValueError(f"patient_id: {self.patient_id!r} is also in the schema. Remove it there")
        return self

    @model_validator(mode="after")
    def _subgroups_are_categories(self) -> Self:
        known = [name for name, spec in self.table_schema.columns.items() if isinstance(spec, Category)]
        for name in self.subgroups or ():
            if name not in known:
                raise ValueError(f"subgroups: {name!r} is not a column of categories. {suggest(name, known)}")
        return self


class ByColumn(Section):
    column: Name
    names: Annotated[tuple[Name, ...], Field(max_length=MAX_HOSPITALS)] = ()
    """The hospitals' public names, or a text file with one on each line."""

    @model_validator(mode="after")
    def _names_are_public(self) -> Self:
        if not self.names:
            raise ValueError(
                "add `names: [...]` or `names: FILE`. They are published, so are not read from the data"
            )
        require_distinct(self.names, "hospital")
        return self


Split = Annotated[
    Annotated[Literal["iid", "label-skew", "size-skew"], Tag("<name>")]
    | Annotated[ByColumn, Tag("<column>")],
    Discriminator(lambda split: "<column>" if isinstance(split, dict | ByColumn) else "<name>"),
]


# How many hospitals are lost at random moments, or the exchange at which each named one is.
Dropouts = Annotated[
    Annotated[int, Field(ge=0), Tag("<count>")]
    | Annotated[dict[Name, Annotated[int, Field(ge=1)]], Tag("<named>")],
    Discriminator(lambda dropouts: "<named>" if isinstance(dropouts, dict) else "<count>"),
]


class MappedFile(Section):
    file: TableKey
    """The hospital's export."""
    columns: Mappings = Field({})
    """For each column of the schema that the export writes in its own way, how it does."""


File = Annotated[
    Annotated[TableKey, Tag("<table>")] | Annotated[MappedFile, Tag("<mapped>")],
    Discriminator(lambda file: "<mapped>" if isinstance(file, dict | MappedFile) else "<table>"),
]


class Hospitals(Section):
    count: Annotated[int, Field(ge=1, le=MAX_HOSPITALS)] | None = None
    split: Split = "iid"
    concentration: Annotated[float, Field(ge=0.01, le=1000)] = 0.5
    files: Annotated[tuple[File, ...], Field(min_length=1, max_length=MAX_HOSPITALS)] | None = None
    """A table for each hospital, in place of `data.train`."""
    ids: Literal["shared", "own"] | None = added(None)
    """Whether one id at two hospitals is one patient (`shared`), or each numbers its `own` patients."""
    dropouts: Dropouts = 0

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Self:
        if self.files and self.split != "iid":
            raise ValueError("`files` are already split among hospitals. Remove `split`")
        require_distinct((str(path.resolve()) for path in self._tables if isinstance(path, Path)), "file")
        if self.count not in (None, len(self.names)):
            raise ValueError(
                f"`count` is {self.count}, but {len(self.names)} hospitals are listed. Remove it"
            )
        named = self.dropouts if isinstance(self.dropouts, dict) else {}
        if unknown := named.keys() - self.names:
            raise ValueError(f"dropouts: there is no {min(unknown)!r}. {suggest(min(unknown), self.names)}")
        if (self.dropouts if isinstance(self.dropouts, int) else len(named)) >= len(self.names):
            raise ValueError(f"dropouts: there are only {len(self.names)} hospitals. Leave at least one")
        return self

    @property
    def _tables(self) -> list[Path | NamedFrame]:
        return [file.file if isinstance(file, MappedFile) else file for file in self.files or ()]

    @property
    def exports(self) -> list[Export]:
        """Each of `files`, with its mapping."""
        mappings = [file.columns if isinstance(file, MappedFile) else {} for file in self.files or ()]
        return list(map(Export, self._tables, mappings))

    @property
    def names(self) -> list[str]:
        if self.files:
            stems = [table.name if isinstance(table, NamedFrame) else table.stem for table in self._tables]
            distinct = len(set(stems)) == len(stems)
            return stems if distinct else [f"{stem}-{n}" for n, stem in enumerate(stems, 1)]
        if isinstance(self.split, ByColumn):
            return list(self.split.names)
        return [f"hospital-{n + 1}" for n in range(self.count or 5)]


class Setup(Simulated):
    """All that training needs: the tables, the hospitals that hold them, and the study."""

    data: Data
    hospitals: Hospitals = Hospitals()

    @model_validator(mode="after")
    def _has_one_source_of_rows(self) -> Self:
        if self.data.train is None and self.hospitals.files is None:
            raise ValueError(
                "it names no table. Give `data.train` (--set data.train=FILE) or `hospitals.files`"
                + (f". It needs {self.data.needs}" if self.data.needs else "")
            )
        if self.data.train and self.hospitals.files:
            raise ValueError("give either `data.train` or `hospitals.files`, and not both")
        return self

    @model_validator(mode="after")
    def _covers_the_draft(self) -> Self:
        _ = self.limit
        return self

    @property
    def limit(self) -> Limit:
        return self.limit_for(self.data.table_schema)

    def training(self, hospitals: int) -> Training:
        return self.training_for(self.data.table_schema, hospitals, self.data.unit)


class Scenario(Setup):
    """A run: what is trained, and how it is then served, measured and attacked."""

    explanations: Explanations = Explanations()
    evaluation: Evaluation = Evaluation()
    attacks: Attacks = Attacks()
    sweep: None = None  # the loader expands it; it is here so that a misspelling gets a suggestion

    @model_validator(mode="after")
    def _attacks_fit(self) -> Self:
        self.attacks.check(self.data.table_schema, self.explanations, has_test=self.data.test is not None)
        return self
