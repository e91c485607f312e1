"""The training protocol, from top to bottom."""

import numpy as np

from ppcf_fed.release.model import Manifest, Model, Release
from server.census import EVERYONE, Census
from server.classifier import balanced_threshold, train_classifier
from server.deep import train_deep
from server.design import make_design
from server.encoder import encode
from server.federation import Federation
from server.generator import GeneratorTrainer
from server.plan import ROW_COUNT, make_plan
from server.wide import train_wide

CLASSIFIER_ROWS = 10_000


def train(federation: Federation) -> Release:
    training = federation.training
    schema, random = training.table_schema, np.random.default_rng(training.seed)

    # 1. The hospitals check their tables and publish the keys of the secure sum.
    federation.enrol()

    # 2. A noisy count of the patients settles how the rest of the budget is split.
    census = Census(federation)
    own_noise = max(federation.noise_multiplier(1.0), 1e-9)
    census.measure("row count", [EVERYONE], np.ones(1), ROW_COUNT)
    plan = make_plan(training.synthesizer.discriminators, census.rows / len(federation.members) / own_noise)

    # 3. Noisy histograms give each column its cells.
    encoding, histograms = encode(census, schema, plan.encoding)

    # 4. The hospitals train discriminators, and the generator is trained against them.
    trainer = GeneratorTrainer(schema, encoding, histograms, training.seed)
    if plan.wide:
        train_wide(census, trainer, schema, plan.wide, random)
    if plan.deep:
        train_deep(federation, trainer, plan.deep, random)
    generator = trainer.generator

    # 5. The classifier starts from synthetic rows, and takes a few private steps on the real ones.
    synthetic = generator.sample(CLASSIFIER_ROWS, random)
    design = make_design(schema, encoding, synthetic)
    classifier = train_classifier(federation, design, synthetic, census, plan.classifier)
    threshold = training.classifier.threshold

    manifest = Manifest(
        table_schema=schema,
        threshold=balanced_threshold(classifier, synthetic) if threshold == "balanced" else threshold,
        epsilon=training.limit.epsilon,
        delta=training.limit.delta,
        private=training.limit.epsilon is not None and not federation.repeatable_noise,
        trust=training.trust,
        colluding=training.colluding,
    )
    return Release(manifest, Model(generator=generator, classifier=classifier))
