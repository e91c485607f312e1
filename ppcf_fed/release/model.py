"""A release in memory."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from typing import Annotated, Any

from pydantic import Field

from ppcf_fed.data.rules.book import Rulebook
from ppcf_fed.data.rules.found import Found
from ppcf_fed.data.schema import Schema
from ppcf_fed.frozen import Frozen, added, pack, unpack
from ppcf_fed.models.classifier import Classifier
from ppcf_fed.models.generator import Generator
from ppcf_fed.models.heads import Head
from ppcf_fed.models.pool import Pool
from ppcf_fed.models.uncertainty import Uncertainty
from ppcf_fed.models.widened import Widened
from ppcf_fed.privacy.trust import Trust, Unit

FORMAT_VERSION = 2
MANIFEST, LAYOUT, WEIGHTS = "manifest.json", "model.json", "model.safetensors"
LEDGER, EVALUATION, CHECKSUMS = "ledger.json", "evaluation.json", "SHA256SUMS"


class Procedure(Frozen):
    """What it takes to run the protocol again, beyond the manifest's other fields and the schema's draft."""

    hospitals: Annotated[int, Field(ge=1)]  # that stayed to the end
    hospitals_per_patient: int
    noise: Annotated[float, Field(ge=0)]  # in patients: that of one count which costs the whole budget
    # The keys of a scenario's two sections.
    synthesizer: dict[str, Any]
    classifier: dict[str, Any]


class Manifest(Frozen):
    format_version: int = FORMAT_VERSION
    private: bool
    epsilon: float | None
    delta: float
    unit: Unit = "patient"
    trust: Trust
    colluding: int
    threshold: Annotated[float, Field(gt=0, lt=1)] = 0.5  # of no use without a target
    warning: str | None = None
    adapted: bool = added(False)  # to one hospital's patients, with no noise
    # Names for the reader, by which nothing is looked up. Format 1 has neither.
    synthesizer: str | None = None
    classifier: str | None = None
    # Format 1 has neither of these.
    patients: Annotated[int, Field(ge=1)] | None = added(None)  # the noisy count, never the true one
    procedure: Procedure | None = added(None)
    # Of synthetic.csv.
    rows: int = 20_000
    seed: int = 0
    table_schema: Schema = Field(alias="schema")
    found_rules: tuple[Found, ...] = added(())


class Model(Frozen):
    generator: Annotated[Generator | Pool | Widened, Field(union_mode="left_to_right")]
    classifier: Classifier | None  # none without a target
    outcomes_from_classifier: bool
    uncertainty: Uncertainty | None = None  # unknown for a plug-in's classifier, and in format 1
    head: Annotated[Head, Field(discriminator="kind")] | None = added(None)


@dataclass(frozen=True)
class Release:
    manifest: Manifest
    model: Model
    records: Mapping[str, bytes] = field(default_factory=dict)  # the ledger, and any evaluation
    # The types of the frame that it was fitted to. They are never stored.
    dtypes: Mapping[str, Any] = field(default_factory=dict)
    # Nor are the user's own classes, by their kind, where `fit` was given any in place of a name.
    plugins: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def rules(self) -> Rulebook:
        """The schema's rules, and those that training found."""
        schema, found = self.manifest.table_schema, self.manifest.found_rules
        return schema.rules_with(found) if found else schema.rulebook

    @property
    def classifier(self) -> Classifier:
        """The model of the risk. A release with no target refuses, and says why."""
        assert self.manifest.table_schema.outcome and self.model.classifier
        return self.model.classifier

    @cached_property
    def files(self) -> dict[str, bytes]:
        """All that decides an answer, as it is stored."""
        # From a fresh copy: pydantic writes a union's member twice over once it has cached a property.
        layout, weights = pack(unpack(Model, *pack(self.model)))
        return {MANIFEST: self.manifest.model_dump_json(indent=2).encode(), LAYOUT: layout, WEIGHTS: weights}

    @cached_property
    def id(self) -> str:
        """The SHA-256 of the first three lines of SHA256SUMS."""
        return sha256(checksums(self.files)).hexdigest()


def checksums(files: Mapping[str, bytes]) -> bytes:
    """As `sha256sum` writes them."""
    return "".join(f"{sha256(content).hexdigest()}  {name}\n" for name, content in files.items()).encode()
