"""consortium.yaml: all that the parties must agree on. It is public, and each hospital pins its own copy."""

import json
import re
from base64 import b64decode
from hashlib import sha256
from typing import Annotated, Self

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePublicKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat, load_ssh_public_key
from pydantic import AfterValidator, Field, field_validator, model_validator

from ppcf_fed.data.schema import Name, Schema, require_distinct
from ppcf_fed.frozen import Frozen

CONSORTIUM, CARD = "consortium.yaml", "card.yaml"
MAX_MEMBERS = 1_000

FormatVersion = Annotated[int, Field(ge=1, le=1)]


def host_and_port(address: str) -> tuple[str, int]:
    """The parts of HOST:PORT, or a `ValueError` with the remedy."""
    parts = re.fullmatch(r"([A-Za-z0-9.-]{1,253}|\[[0-9A-Fa-f:]{2,39}\]):([0-9]{1,5})", address)
    if not parts or not 0 < int(parts[2]) < 2**16:
        raise ValueError("write it as HOST:PORT, such as ppcf.example.org:9443")
    return parts[1].strip("[]"), int(parts[2])


def _is_address(address: str) -> str:
    host_and_port(address)
    return address


Address = Annotated[str, AfterValidator(_is_address)]


def node_key_pem(text: str) -> bytes:
    """A node's public key, as Flower compares it."""
    try:
        if isinstance(key := load_ssh_public_key(text.encode()), EllipticCurvePublicKey):
            return key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    except (ValueError, UnsupportedAlgorithm):
        pass
    raise ValueError("this is not a whole key. Copy the file again")


class Member(Frozen):
    """A hospital on the roster: its name, its key for connecting and its key for masks."""

    name: Name
    node_key: str
    sum_key: str

    @field_validator("node_key")
    @classmethod
    def _is_a_node_key(cls, text: str) -> str:
        node_key_pem(text)
        return text

    @field_validator("sum_key")
    @classmethod
    def _is_a_sum_key(cls, text: str) -> str:
        if not re.fullmatch("[0-9a-f]{64}", text):
            raise ValueError("this is not a whole key. Copy the file again")
        return text


class Card(Frozen):
    """card.yaml, by which a hospital asks to be put on the roster."""

    format_version: FormatVersion
    hospital: Member


class Consortium(Frozen):
    """The coordinator's address and certificate, the roster and the schema."""

    format_version: FormatVersion
    address: Address
    certificate: str
    hospitals: Annotated[tuple[Member, ...], Field(max_length=MAX_MEMBERS)]
    table_schema: Schema = Field(alias="schema")

    @field_validator("certificate")
    @classmethod
    def _is_a_certificate(cls, text: str) -> str:
        try:
            x509.load_der_x509_certificate(b64decode(text))
        except ValueError:
            raise ValueError("this is not a whole certificate. Copy the file again") from None
        return text

    @model_validator(mode="after")
    def _lists_each_once(self) -> Self:
        require_distinct(self.names, "hospital")
        require_distinct((key for m in self.hospitals for key in (m.node_key, m.sum_key)), "key")
        return self

    @property
    def names(self) -> list[str]:
        return [member.name for member in self.hospitals]

    @property
    def certificate_pem(self) -> bytes:
        return x509.load_der_x509_certificate(b64decode(self.certificate)).public_bytes(Encoding.PEM)

    @property
    def fingerprint(self) -> str:
        """Of the content, so that a mail program's line endings do not change it."""
        digest = sha256(json.dumps(self.model_dump(mode="json", exclude_defaults=True)).encode())
        return digest.digest()[:20].hex(" ", 2)

    def __str__(self) -> str:
        schema = self.table_schema
        return (
            f"Coordinator  {self.address}\n"
            f"Hospitals    {', '.join(self.names)}\n"
            f"Columns      {', '.join(schema.names)}\n"
            f"Fingerprint  {self.fingerprint}"
        )
