"""Releases of format 1. They have no checksums, so damage is found by what must hold of any model."""

import json
from dataclasses import replace

import numpy as np

from ppcf_fed.data.schema import Schema
from ppcf_fed.models.generator import Generator
from ppcf_fed.release.model import LEDGER, Release


def migrated(release: Release) -> Release:
    manifest, schema = release.manifest, release.manifest.table_schema
    if not _is_sound(release):
        raise ValueError("the model's arrays do not fit together")
    if LEDGER in release.records:
        ledger = json.loads(release.records[LEDGER])
        if any(ledger[key] != getattr(manifest, key) for key in ("epsilon", "delta", "private")):
            raise ValueError("the manifest and the ledger state different promises")
    if len(schema.outcomes) > 2 and schema.wanted not in (None, schema.positive):
        # Its classifier knows only `positive` from all the rest, so it can lead to no one class.
        schema = Schema.model_validate(schema.model_dump(exclude={"wanted"}))
    return replace(release, manifest=manifest.model_copy(update={"table_schema": schema}))


def _is_sound(release: Release) -> bool:
    generator, classifier = release.model.generator, release.classifier
    specs = release.manifest.table_schema.specs
    if not isinstance(generator, Generator) or len(generator.encoding) != len(specs):
        return False
    for spec, cells in zip(specs, generator.encoding, strict=True):
        for edges in (cells.edges, cells.density.edges):
            if (np.diff(edges) <= 0).any() or edges[-1] != spec.levels + spec.missing:
                return False
        if not (cells.density.digits.all() and cells.density.mass.all()):
            return False
    totals = [generator.weights.sum(), *generator.probabilities.sum(axis=1) / len(specs)]
    # A trained weight is never exactly zero, and a lost block of a disk is.
    return bool(np.allclose(totals, 1, atol=1e-4) and classifier.weights.all() and classifier.hidden.all())
