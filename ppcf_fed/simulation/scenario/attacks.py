"""How a scenario's release is served, and the attacks that probe it."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    create_model,
    field_validator,
    model_validator,
)
from pydantic_core import InitErrorDetails

from ppcf_fed.data.schema import Name, Schema
from ppcf_fed.errors import suggest
from ppcf_fed.frozen import added
from ppcf_fed.plugins import registry
from ppcf_fed.plugins.attacks import Attack
from ppcf_fed.policy import Policy
from ppcf_fed.settings import Section

MODELS = ("released", "overfitted")
SWITCHES = {"none": True, "true": True, "yes": True, "false": False, "no": False}


class Explanations(Section, Policy):
    """The terms on which the release is served, and what the attacks meet in its place."""

    source: Literal["synthetic", "real", "real-noised"] = "synthetic"
    """With `real` or `real-noised`, the attacks meet a baseline that answers with training rows."""
    noise: Annotated[float, Field(gt=0, le=1)] = 0.1
    """What `real-noised` adds: standard deviations to a number, and the chance that a category is redrawn."""
    model: str = "released"
    """The model that the attacks meet: `released`, the baseline `overfitted`, or your own FILE.onnx."""
    threshold: Annotated[float, Field(gt=0, lt=1)] | None = added(None)
    """The risk from which your own model flags a patient. By default, 0.5."""
    classes: tuple[Name, ...] | None = added(None)
    """The outcomes in the order of your own model's columns, if its file does not name them."""
    query_budget: Annotated[int, Field(ge=10)] | None = None
    """The most patients that one adversary may ask about."""

    @field_validator("model", mode="before")
    @classmethod
    def _is_known_or_a_file(cls, model: Any) -> str:
        if model not in MODELS and not str(model).lower().endswith(".onnx"):
            raise ValueError(f"{str(model)!r} is no ONNX file's name. {suggest(str(model), MODELS)}")
        return str(model)

    @model_validator(mode="after")
    def _keys_have_a_use(self) -> Self:
        if self.threshold and self.model == "released":
            raise ValueError("`threshold` is that of your own `model`. For ours, set `classifier.threshold`")
        if self.classes and not self.model_file:
            raise ValueError("`classes` are those of an ONNX file in `model`. Remove them")
        return self

    @property
    def model_file(self) -> Path | None:
        return None if self.model in MODELS else Path(self.model)

    @property
    def of_release(self) -> bool:
        """Whether all that the attacks meet comes from the release, so that its ε covers it."""
        return self.source == "synthetic" and self.model == "released"

    @property
    def baseline(self) -> bool:
        """Whether the attacks meet real rows, or a model that we overfit to them, in place of the release."""
        return self.source != "synthetic" or self.model == "overfitted"

    @property
    def policy(self) -> Policy:
        return Policy(**{name: getattr(self, name) for name in Policy.model_fields})


def by_name(attacks: Any) -> Any:
    """A name, or a list of names and mappings, as one mapping."""
    if isinstance(attacks, str):
        attacks = [name.strip() for name in attacks.split(",")]
    if not isinstance(attacks, list | tuple):
        return attacks
    entries = (entry if isinstance(entry, dict) else {str(entry): None} for entry in attacks)
    return {name: settings for entry in entries for name, settings in entry.items()}


class Attacks(Section):
    """The attacks to run, built-in or plug-ins, by name. A name alone takes that attack's defaults."""

    model_config = ConfigDict(extra="allow")

    over: Literal["process", "http"] = "process"
    """With `http`, the attacks query a provider that the run starts on loopback."""

    @model_validator(mode="before")
    @classmethod
    def _finds_each_attack(cls, keys: Any) -> Any:
        if not isinstance(keys := by_name(keys), dict):
            return keys
        known = registry.names("attacks")
        _require_keys(keys, ["over", *known], " A plug-in's attack must be installed.")
        chosen: dict[str, Any] = {
            name: {} if str(keys[name]).lower() in SWITCHES else keys[name]
            for name in known
            if name in keys and SWITCHES.get(str(keys[name]).lower(), True)
        }
        # As the fields of one model, each fault is located under its attack's name.
        fields: Any = {f"attack{n}": (_settings(name), Field(alias=name)) for n, name in enumerate(chosen)}
        found = create_model("Found", __base__=Section, **fields).model_validate(chosen)
        over = {"over": keys["over"]} if "over" in keys else {}
        return over | dict(zip(chosen, vars(found).values(), strict=True))

    def names(self) -> list[str]:
        return list(self.model_extra or ())

    def built(self) -> dict[str, Attack]:
        return {
            name: registry.build("attacks", name, keys) if isinstance(keys, dict) else keys
            for name, keys in (self.model_extra or {}).items()
        }

    def check(self, schema: Schema, explanations: Explanations, *, has_test: bool) -> None:
        """That the attacks fit the rest of the scenario."""
        if schema.target is None and (self.over == "http" or not explanations.of_release):
            raise ValueError(
                "without a target there are no answers. Remove `explanations` and `attacks.over`"
            )
        if self.over == "http" and explanations.baseline:
            raise ValueError("attacks.over: a baseline is never served over HTTP. Use `process`")
        if explanations.model_file and not self.names():
            raise ValueError(
                "explanations.model: only attacks meet it. Add `attacks`, or use `ppcf explain --model`"
            )
        if explanations.model_file and not has_test:
            raise ValueError(
                "explanations.model: the attacks must know whom your model was not trained on. "
                "Give those patients as `data.test`, and its training rows as `data.train`"
            )
        if explanations.model_file and not explanations.model_file.is_file():
            raise ValueError(f"explanations.model: there is no file {explanations.model}. Check the path")
        for name, attack in self.built().items():
            try:
                getattr(attack, "check", lambda _: None)(schema)
            except ValueError as error:
                raise ValueError(f"attacks.{name}: {error}") from None


def _settings(name: str) -> Any:
    """A pydantic model is its own settings. Any other class takes them as its arguments."""
    kind = registry.find("attacks", name)
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        known = [field.alias or key for key, field in kind.model_fields.items()]
        return Annotated[kind, BeforeValidator(partial(_require_keys, known=known))]

    def buildable(keys: dict[str, Any]) -> dict[str, Any]:
        registry.build("attacks", name, keys)
        return keys

    return Annotated[dict[str, Any], AfterValidator(buildable)]


def _require_keys(keys: Any, known: list[str], hint: str = "") -> Any:
    faults: list[InitErrorDetails] = []
    for key in map(str, keys if isinstance(keys, dict) else ()):
        if key not in known:
            error = ValueError(f"unknown key. {suggest(key, known)}{hint}")
            faults.append({"type": "value_error", "loc": (key,), "input": key, "ctx": {"error": error}})
    if faults:
        raise ValidationError.from_exception_data("attacks", faults)
    return keys
