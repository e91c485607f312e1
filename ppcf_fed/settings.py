"""How to train: the keys that `fit`, a scenario and a coordinator's study have in common."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, ValidationError, field_validator, model_validator

from ppcf_fed.data.schema import Name, Schema
from ppcf_fed.errors import suggest
from ppcf_fed.frozen import Frozen, added
from ppcf_fed.plugins import registry
from ppcf_fed.privacy.ledger import Limit
from ppcf_fed.privacy.trust import Trust, Unit

MAX_HOSPITALS = 10_000
MAX_SYNTHETIC_ROWS = 2_000_000
BASELINES = ("dp-gan", "dp-wgan", "dp-cgan")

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
    """The budget for everything that leaves a hospital."""
    delta: Annotated[float, Field(ge=1e-12, le=0.01)] = 1e-6
    """The chance with which the bound ε may fail."""
    trust: Trust = "secure"
    """Who adds the noise, and so against whom the promise holds."""
    colluding: Annotated[int, Field(ge=0, le=MAX_HOSPITALS)] = 1
    """How many hospitals may side with the server."""
    hospitals_per_patient: Annotated[int, Field(ge=1, le=100)] = 1
    """The most hospitals at which one patient counts."""
    noise_seed: Seed | None = None
    """Makes the noise repeatable, and so the release not private."""

    @field_validator("epsilon")
    @classmethod
    def _can_be_reached(cls, epsilon: float) -> float:
        if epsilon < 0.001:
            raise ValueError("nothing can be learned below 0.001. Raise it")
        return epsilon


class _Plugged(Section):
    KIND: ClassVar[registry.Kind]

    kind: str
    options: dict[str, Any] = Field(default_factory=dict, exclude_if=lambda options: not options)
    """The arguments of a plug-in's class."""

    @field_validator("kind")
    @classmethod
    def _is_known(cls, kind: str) -> str:
        return registry.require(cls.KIND, kind)

    @model_validator(mode="after")
    def _takes_the_options(self) -> Self:
        if self.options:
            registry.build(self.KIND, self.kind, self.options)
        return self


class Synthesizer(_Plugged):
    KIND = "synthesizers"

    kind: str = "dp-ctgan"
    """dp-ctgan, one of the baselines dp-gan, dp-wgan and dp-cgan, or an installed plug-in."""
    discriminators: Literal["both", "wide", "deep"] = "both"
    """Which discriminators dp-ctgan trains: marginals (wide), networks (deep) or both."""
    rows: Annotated[int, Field(ge=1, le=MAX_SYNTHETIC_ROWS)] | None = None
    """How many rows synthetic.csv has. By default, the noisy number of patients."""
    focus: Annotated[tuple[Name, ...], Field(max_length=3)] = added(())
    """Columns by which users will break results down. Their marginals get more of dp-ctgan's budget."""
    find_rules: bool = added(True)
    """Whether to look privately for rules that the schema does not declare, and keep them."""

    @model_validator(mode="after")
    def _baselines_are_deep(self) -> Self:
        if self.kind in BASELINES and self.discriminators == "wide":
            raise ValueError(f"{self.kind} has only deep discriminators. Remove `discriminators: wide`")
        return self

    @property
    def parts(self) -> str:
        """The discriminators that are really trained. A plug-in's marginals count as wide ones."""
        if self.kind == "dp-ctgan":
            return self.discriminators
        return "deep" if self.kind in BASELINES else "wide"


class ClassifierOptions(_Plugged):
    KIND = "classifiers"

    kind: str = "auto"
    """logistic, mlp, auto to choose between them, or an installed plug-in."""
    threshold: Literal["balanced"] | float = "balanced"
    """The risk from which a patient is flagged. `balanced` is the mean risk."""

    @field_validator("threshold", mode="wrap")
    @classmethod
    def _is_a_risk(cls, text: Any, validate: Any) -> Any:
        try:
            if (threshold := validate(text)) == "balanced" or 0 < threshold < 1:
                return threshold
        except ValueError:
            pass
        raise ValueError("write `balanced`, or a risk between 0 and 1 such as 0.15")


class Evaluation(Section):
    without_noise: bool = True
    """Also train with no noise, to show what privacy costs, and in a single run once more with other noise,
    to count the answers that last. Each takes as long again."""


class Ray(Section):
    address: Name | None = None
    """A running cluster's address. Without one, Ray starts on this machine."""
    workers: Annotated[int, Field(ge=1, le=1_000)] | None = None
    """How many workers to use. By default, one a core."""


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
    unit: Unit = Field("patient", exclude_if=lambda unit: unit == "patient")


class Study(Section):
    """What to train, and under which promise."""

    privacy: Privacy = Privacy()
    synthesizer: Synthesizer = Synthesizer()
    classifier: ClassifierOptions = ClassifierOptions()
    seed: Seed = 0
    """Fixes the split and the training, but not the privacy noise."""

    @property
    def noise_seed(self) -> str | None:
        return None if self.privacy.noise_seed is None else f"{self.privacy.noise_seed}/{self.seed}"

    def limit_for(self, schema: Schema) -> Limit:
        """Raises a `ValueError` if the study does not fit the schema, or drafting that left too little."""
        for name in self.synthesizer.focus:
            if name not in schema.columns:
                raise ValueError(
                    f"synthesizer.focus: {name!r} is not a column. {suggest(name, schema.columns)}"
                )
        if schema.target is None and self.classifier.model_dump(exclude_defaults=True):
            raise ValueError("classifier: the schema has no `target` to predict. Add one, or remove this")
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

    def training_for(self, schema: Schema, hospitals: int, unit: Unit = "patient") -> Training:
        return Training(
            table_schema=schema,
            hospitals=hospitals,
            limit=self.limit_for(schema),
            trust=self.privacy.trust,
            colluding=self.privacy.colluding,
            synthesizer=self.synthesizer,
            classifier=self.classifier,
            seed=self.seed,
            unit=unit,
        )


class Simulated(Study):
    """A study whose hospitals we start ourselves."""

    runtime: Literal["local", "ray", "flower"] = "local"
    """Where the hospitals run: in this process, on Ray, or on real SuperNodes."""
    ray: Ray = Ray()
