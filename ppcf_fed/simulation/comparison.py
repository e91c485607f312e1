"""The classifier that the same rows give with no noise, beside which a release is measured."""

from hashlib import sha256

import numpy as np

from ppcf_fed.data.readers.patients import row_hashes
from ppcf_fed.data.schema import Codes, Schema
from ppcf_fed.release.model import Release
from ppcf_fed.settings import ClassifierOptions, Privacy, Synthesizer
from ppcf_fed.simulation.parties import federate
from ppcf_fed.simulation.scenario.model import Data, Setup

MOST_KEPT = 32

# The runs of a sweep mostly share one.
_trained: dict[str, Release] = {}


def without_noise(schema: Schema, classifier: ClassifierOptions, rows: Codes) -> Release:
    """As `train_without_noise`, and remembered."""
    digest = sha256(np.sort(row_hashes(rows, 0)).data).hexdigest()
    key = schema.model_dump_json() + classifier.model_dump_json() + digest
    if key not in _trained:
        if len(_trained) >= MOST_KEPT:
            _trained.clear()
        _trained[key] = train_without_noise(schema, classifier, rows)
    return _trained[key]


def train_without_noise(schema: Schema, classifier: ClassifierOptions, rows: Codes) -> Release:
    """Under `trust: none`, how the rows are split makes no difference."""
    noiseless = Setup.model_construct(
        data=Data(table_schema=schema),
        classifier=classifier,
        privacy=Privacy(trust="none"),
        synthesizer=Synthesizer(discriminators="wide", find_rules=False),
    )
    return federate(noiseless, {"everyone": rows}).release
