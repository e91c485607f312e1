"""The training protocol, from top to bottom."""

import numpy as np

from ppcf_fed.release.model import Manifest, Model, Release
from ppcf_server.census import Census
from ppcf_server.classifier import balanced_threshold, train_classifier
from ppcf_server.deep import train_deep
from ppcf_server.design import additive_design
from ppcf_server.encoder import encode, encode_publicly
from ppcf_server.federation import Federation
from ppcf_server.generator import GeneratorTrainer
from ppcf_server.interactions import with_interactions
from ppcf_server.plan import ROW_COUNT, make_plan, shortage
from ppcf_server.wide import train_wide

CLASSIFIER_ROWS = 10_000


def train(federation: Federation) -> Release:
    training = federation.training
    schema, random = training.table_schema, np.random.default_rng(training.seed)

    # 1. The hospitals check their tables and publish the keys of the secure sum.
    federation.enrol()

    # 2. A noisy count of the patients settles how the rest of the budget is split.
    census, noise = Census(federation), federation.sigma(1.0)
    census.count(ROW_COUNT)
    noisy_parties = 1 if training.trust == "local" else len(federation.members)  # `noise` counts the others
    plan = make_plan(training.synthesizer, census.rows, noise, noisy_parties)

    # 3. Noisy histograms give each column its cells.
    encoder = encode if plan.recipe.private_encoding else encode_publicly
    trainer = GeneratorTrainer(schema, *encoder(census, schema, plan.encoding), plan, training.seed)

    # 4. The hospitals train discriminators, and the generator is trained against them.
    # Only the wide tables can rule out that columns interact.
    interacting = train_wide(census, trainer, schema, plan, random) if plan.wide else True
    if plan.deep:
        train_deep(federation, trainer, plan, random)
    generator = trainer.finished()

    # 5. The classifier starts from synthetic rows, and takes a few private steps on the real ones.
    synthetic = generator.sample(CLASSIFIER_ROWS, random)
    design, kind = additive_design(schema, generator.encoding, synthetic), training.classifier.kind
    if kind == "mlp" or (kind == "auto" and interacting):
        design = with_interactions(design, synthetic, schema.labels(synthetic), random, always=kind == "mlp")
    classifier = train_classifier(federation, design, synthetic, census, plan.classifier)
    federation.noisy_rows = census.rows

    threshold, positive = training.classifier.threshold, float(classifier.risk(synthetic).mean())
    manifest = Manifest(
        table_schema=schema,
        threshold=balanced_threshold(positive) if threshold == "balanced" else threshold,
        epsilon=training.limit.epsilon,
        delta=training.limit.delta,
        private=training.limit.epsilon is not None and not federation.repeatable_noise,
        trust=training.trust,
        colluding=training.colluding,
        warning=shortage(census.rows, noise, len(schema.columns), min(positive, 1 - positive)),
    )
    model = Model(generator=generator, classifier=classifier, outcomes_from_classifier=plan.recipe.relabelled)
    return Release(manifest, model)
