"""How to train: the keys that `fit`, a scenario and a coordinator's study have in common."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, field_validator, model_validator

from ppcf_fed.data.schema import Name, Schema
from ppcf_fed.frozen import Frozen
from ppcf_fed.privacy.ledger import Limit
from ppcf_fed.privacy.trust import Trust

MAX_HOSPITALS = 10_000
MAX_SYNTHETIC_ROWS = 2_000_000

Seed = Annotated[int, Field(ge=0, lt=2**63)]


class Section(Frozen):
    @model_validator(mode="before")
    @classmethod
    def _empty_sections_are_default(cls, keys: Any) -> Any:
        """A section whose lines are all commented out. An empty value such as `epsilon:` stays a fault."""
        if not isinstance(keys, dict):
            return keys
        sections = {name for name, field in cls.model_fields.items() if isinstance(field.default, Section)}
        return {key: value for key, value in keys.items() if value is not None or key not in sections}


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


class Study(Section):
    """What to train, and under which promise."""

    privacy: Privacy = Privacy()
    synthesizer: Synthesizer = Synthesizer()
    classifier: ClassifierOptions = ClassifierOptions()
    seed: Seed = 0

    @property
    def noise_seed(self) -> str | None:
        return None if self.privacy.noise_seed is None else f"{self.privacy.noise_seed}/{self.seed}"

    def limit_for(self, schema: Schema) -> Limit:
        """Raises a `ValueError` if drafting the schema left too little of the budget."""
        # Only the long training of `deep` samples its batches, for which Rényi DP gives credit.
        sampled = self.synthesizer.parts == "deep" and self.privacy.hospitals_per_patient == 1
        try:
            return Limit(
                epsilon=None if self.privacy.trust == "none" else self.privacy.epsilon,
                delta=self.privacy.delta,
                accounting="renyi" if sampled else "gaussian",
                draft=schema.draft,
                hospitals_per_patient=self.privacy.hospitals_per_patient,
            )
        except ValidationError as error:
            raise ValueError(f"privacy: {error.errors()[0]['ctx']['error']}") from None

    def training_for(self, schema: Schema, hospitals: int) -> Training:
        return Training(
            table_schema=schema,
            hospitals=hospitals,
            limit=self.limit_for(schema),
            trust=self.privacy.trust,
            colluding=self.privacy.colluding,
            synthesizer=self.synthesizer,
            classifier=self.classifier,
            seed=self.seed,
        )


class Simulated(Study):
    """A study whose hospitals we start ourselves."""

    runtime: Literal["local", "ray", "flower"] = "local"
    ray: Ray = Ray()
