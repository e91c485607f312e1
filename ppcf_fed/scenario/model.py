"""One run's description, as its YAML file gives it."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, ValidationError, field_validator, model_validator

from ppcf_fed.errors import suggest
from ppcf_fed.frozen import Frozen
from ppcf_fed.privacy.ledger import Limit
from ppcf_fed.privacy.trust import Trust
from ppcf_fed.scenario.attacks import Attacks, Explanations
from ppcf_fed.scenario.section import Section
from ppcf_fed.schema import Category, Name, Schema, require_distinct

MAX_HOSPITALS = 10_000
MAX_SYNTHETIC_ROWS = 2_000_000

Seed = Annotated[int, Field(ge=0, lt=2**63)]


class Data(Section):
    train: Path | None = None
    test: Path | None = None
    needs: Annotated[str, Field(max_length=1_000)] | None = None  # said to whoever names no table
    table_schema: Schema = Field(alias="schema")
    subgroups: tuple[Name, ...] | None = None
    patient_id: Name | None = None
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


# How many hospitals are lost at random moments, or the exchange at which each named one is.
Dropouts = Annotated[
    Annotated[int, Field(ge=0), Tag("<count>")]
    | Annotated[dict[Name, Annotated[int, Field(ge=1)]], Tag("<named>")],
    Discriminator(lambda dropouts: "<named>" if isinstance(dropouts, dict) else "<count>"),
]


class Hospitals(Section):
    count: Annotated[int, Field(ge=1, le=MAX_HOSPITALS)] | None = None
    split: Split = "iid"
    concentration: Annotated[float, Field(ge=0.01, le=1000)] = 0.5
    files: Annotated[tuple[Path, ...], Field(min_length=1, max_length=MAX_HOSPITALS)] | None = None
    dropouts: Dropouts = 0

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Self:
        if self.files and self.split != "iid":
            raise ValueError("`files` are already split among hospitals. Remove `split`")
        require_distinct((str(path.resolve()) for path in self.files or ()), "file")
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
    hospitals_per_patient: Annotated[int, Field(ge=1, le=100)] = 1
    noise_seed: Seed | None = None

    @field_validator("epsilon")
    @classmethod
    def _can_be_reached(cls, epsilon: float) -> float:
        if epsilon < 0.001:
            raise ValueError("nothing can be learned below 0.001. Raise it")
        return epsilon


class Synthesizer(Section):
    kind: Literal["dp-ctgan", "dp-gan", "dp-wgan", "dp-cgan"] = "dp-ctgan"
    discriminators: Literal["both", "wide", "deep"] = "both"
    rows: Annotated[int, Field(ge=1, le=MAX_SYNTHETIC_ROWS)] = 20_000

    @model_validator(mode="after")
    def _baselines_are_deep(self) -> Self:
        if self.kind != "dp-ctgan" and self.discriminators == "wide":
            raise ValueError(f"{self.kind} has only deep discriminators. Remove `discriminators: wide`")
        return self

    @property
    def parts(self) -> str:
        """The discriminators that are really trained."""
        return self.discriminators if self.kind == "dp-ctgan" else "deep"


class ClassifierOptions(Section):
    kind: Literal["auto", "logistic", "mlp"] = "auto"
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


class Ray(Section):
    address: Name | None = None
    workers: Annotated[int, Field(ge=1, le=1_000)] | None = None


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
    attacks: Attacks = Attacks()
    runtime: Literal["local", "ray", "flower"] = "local"
    ray: Ray = Ray()
    sweep: None = None  # the loader expands it; it is here so that a misspelling gets a suggestion
    seed: Seed = 0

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
    def _attacks_fit(self) -> Self:
        self.attacks.check(self.data.table_schema, self.explanations)
        return self

    @model_validator(mode="after")
    def _covers_the_draft(self) -> Self:
        try:
            _ = self.limit
        except ValidationError as error:
            raise ValueError(f"privacy: {error.errors()[0]['ctx']['error']}") from None
        return self

    @property
    def limit(self) -> Limit:
        # Only the long training of `deep` samples its batches, for which Rényi DP gives credit.
        sampled = self.synthesizer.parts == "deep" and self.privacy.hospitals_per_patient == 1
        return Limit(
            epsilon=None if self.privacy.trust == "none" else self.privacy.epsilon,
            delta=self.privacy.delta,
            accounting="renyi" if sampled else "gaussian",
            draft=self.data.table_schema.draft,
            hospitals_per_patient=self.privacy.hospitals_per_patient,
        )

    def training(self, hospitals: int) -> Training:
        return Training(
            table_schema=self.data.table_schema,
            hospitals=hospitals,
            limit=self.limit,
            trust=self.privacy.trust,
            colluding=self.privacy.colluding,
            synthesizer=self.synthesizer,
            classifier=self.classifier,
            seed=self.seed,
        )
