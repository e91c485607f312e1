"""Keeping the schema's derived columns from the synthesizer, so that they cost no budget."""

import numpy as np

from ppcf_fed.data.rules.keeping import draw_keeping
from ppcf_fed.data.schema import Category, Column, Schema
from ppcf_fed.frozen import Ints
from ppcf_fed.models.encoding import Cells, Density
from ppcf_fed.models.generator import Generator
from ppcf_fed.models.pool import Pool
from ppcf_fed.models.widened import Widened

ROWS = 20_000
BANDS = 32


def narrowed(schema: Schema) -> Schema:
    """The free columns, with no rules. Each keeps its place in `schema.free_first`."""
    free = {
        name: spec.model_copy(update={"formula": None, "lookup": None})
        for column, (name, spec) in enumerate(schema.columns.items())
        if column not in schema.rulebook.declared
    }
    return Schema.model_validate(schema.model_dump(exclude={"columns", "rules"}) | {"columns": free})


def widened(
    generator: Generator | Pool, schema: Schema, random: np.random.Generator
) -> Generator | Pool | Widened:
    """From a generator of the narrowed schema to one of whole rows. Its rows say how the rest is spread."""
    if not (derived := schema.rulebook.declared):
        return generator
    unknown = {c: _cells(schema.specs[c], np.zeros(1, np.int64)) for c in derived}
    codes = draw_keeping(schema.rulebook, Widened(inner=generator, derived=unknown), ROWS, random)
    return Widened(inner=generator, derived={c: _cells(schema.specs[c], codes[:, c]) for c in derived})


def _cells(spec: Column, codes: Ints) -> Cells:
    size = spec.levels + spec.missing
    edges = np.arange(size + 1) if isinstance(spec, Category) or size <= BANDS else None
    if edges is None:
        cuts = np.quantile(codes, np.linspace(0, 1, BANDS + 1), method="nearest")
        spikes = cuts[1:][np.diff(cuts) == 0]
        edges = np.unique(np.r_[0, cuts, spikes + 1, cuts[-1] + 1, spec.levels, size])
    mass = np.bincount(edges[1:-1].searchsorted(codes, side="right"), minlength=len(edges) - 1) + 1e-3
    return Cells(edges=edges, density=Density.even(size).reweighted(edges, mass / mass.sum()))
