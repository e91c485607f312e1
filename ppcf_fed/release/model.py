"""A release in memory, and opening one from its folder."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field
from safetensors import SafetensorError

from ppcf_fed.data.schema import Schema
from ppcf_fed.errors import InputError
from ppcf_fed.frozen import Frozen, unpack
from ppcf_fed.models.classifier import Classifier
from ppcf_fed.models.generator import Generator
from ppcf_fed.privacy.trust import Trust

FORMAT_VERSION = 1
MANIFEST, LAYOUT, WEIGHTS = "manifest.json", "model.json", "model.safetensors"


class Manifest(Frozen):
    format_version: int = FORMAT_VERSION
    private: bool
    epsilon: float | None
    delta: float
    trust: Trust
    colluding: int
    threshold: Annotated[float, Field(gt=0, lt=1)]
    warning: str | None = None
    table_schema: Schema = Field(alias="schema")


class Model(Frozen):
    generator: Generator
    classifier: Classifier
    outcomes_from_classifier: bool


@dataclass(frozen=True)
class Release:
    manifest: Manifest
    model: Model


def open_release(path: Path) -> Release:
    """The release in `path`, which is its own folder or that of the run that wrote it."""
    folder = path / "release" if (path / "release" / MANIFEST).is_file() else path
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{path}: no release here. Name the `release` folder that `ppcf run` wrote.")
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if (version := manifest["format_version"]) == FORMAT_VERSION:
            model = unpack(Model, (folder / LAYOUT).read_bytes(), (folder / WEIGHTS).read_bytes())
            return Release(Manifest.model_validate(manifest), model)
    except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{folder}: the release is damaged ({cause}). Copy it again, whole.") from None
    raise InputError(
        f"{folder}: the release has format {version}, and this is {FORMAT_VERSION}. Upgrade ppcf-fed."
    )
