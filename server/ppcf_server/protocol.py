"""The training protocol, from top to bottom."""

from typing import Any

import numpy as np

from ppcf_fed.data.outcomes import Classes
from ppcf_fed.plugins import Classifier, registry
from ppcf_fed.release.model import LEDGER, Manifest, Model, Procedure, Release
from ppcf_fed.release.spending import Spending
from ppcf_fed.settings import MAX_SYNTHETIC_ROWS
from ppcf_server.budget import ROW_COUNT, shortage, synthesizer_share
from ppcf_server.classifier.heads import fit_head
from ppcf_server.classifier.network import UserNetwork
from ppcf_server.discovery.search import can_find_rules, find_rules
from ppcf_server.federation import Federation
from ppcf_server.narrowing import widened
from ppcf_server.seam import PluginOracle
from ppcf_server.stored import POOL_ROWS, as_fitted, as_generator


def train(federation: Federation) -> Release:
    training = federation.training
    schema, random = training.table_schema, np.random.default_rng(training.seed)
    synthesizer = registry.build("synthesizers", training.synthesizer.kind, training.synthesizer.options)
    if factory := registry.network(training.classifier.kind):
        learner: Any = UserNetwork(factory, schema)
    else:
        learner = registry.build("classifiers", training.classifier.kind, training.classifier.options)

    # 1. The hospitals check the run's terms, and publish the keys of secure aggregation.
    federation.enrol(learner.layout if factory else None)

    # 2. A noisy count of the patients settles how finely to ask, and how many of one's visits count.
    oracle = PluginOracle(federation, random)
    oracle.take_census(ROW_COUNT)

    # 3. The synthesizer learns from noisy sums.
    searching = can_find_rules(oracle)
    oracle.turn_to_synthesizer(synthesizer_share(schema, searching=searching))
    fitted = synthesizer.fit(oracle, POOL_ROWS, random)
    generator = widened(as_generator(fitted, oracle.schema, oracle.encoding), schema, random)

    # 4. Its rows suggest rules, and noisy counts of the real rows that break each one decide.
    oracle.turn_to_rules()
    schema, found = find_rules(oracle, generator, random, undeclared=searching)

    # 5. Where there is a target, its models learn from synthetic rows, and from more noisy sums.
    model, positive = Model(generator=generator, classifier=None, outcomes_from_classifier=False), None
    if schema.target is not None:
        oracle.turn_to_classifier(generator, schema.rules_with(found))
        model = _with_classifier(model, oracle, learner, random)
    if model.classifier:
        positive = float(model.classifier.risk(oracle.background).mean())

    federation.noisy_rows, threshold = oracle.rows, training.classifier.threshold
    manifest = Manifest(
        table_schema=schema,
        found_rules=found,
        threshold=balanced_threshold(positive or 0.5) if threshold == "balanced" else threshold,
        epsilon=training.limit.epsilon,
        delta=training.limit.delta,
        private=training.limit.epsilon is not None and not federation.repeatable_noise,
        unit=federation.unit,
        trust=training.trust,
        colluding=training.colluding,
        warning=shortage(oracle.rows, oracle.whole_noise, len(schema.columns), positive),
        synthesizer=training.synthesizer.kind,
        classifier=model.classifier and training.classifier.kind,
        patients=max(1, round(oracle.patients)),
        procedure=Procedure(
            hospitals=len(federation.members),
            hospitals_per_patient=training.limit.hospitals_per_patient,
            noise=oracle.whole_noise * oracle.patients / oracle.rows,
            synthesizer=training.synthesizer.model_dump(mode="json", exclude={"rows"}),
            classifier=training.classifier.model_dump(mode="json"),
        ),
        rows=training.synthesizer.rows
        or min(round(oracle.patients * oracle.attendance.mean), MAX_SYNTHETIC_ROWS),
        seed=training.seed,
    )
    spending = Spending.of(training.limit, federation.charges, manifest)
    return Release(manifest, model, {LEDGER: spending.as_json()})


def _with_classifier(
    model: Model, oracle: PluginOracle, learner: Classifier, random: np.random.Generator
) -> Model:
    schema, head = oracle.schema, fit_head(oracle, random)
    oracle.budget = oracle.federation.shares_left
    learned = as_fitted(learner.fit(oracle, random), schema, oracle.encoding, oracle.background)
    # The others' rows keep their own outcomes, so that they are compared as their authors made them.
    ours = oracle.federation.training.synthesizer.kind == "dp-ctgan"
    return Model(
        generator=model.generator,
        classifier=learned.classifier,
        outcomes_from_classifier=ours and isinstance(schema.outcome, Classes),
        uncertainty=learned.uncertainty,
        head=head,
    )


def balanced_threshold(mean_risk: float) -> float:
    """For calibrated risks, their mean makes sensitivity plus specificity as high as can be."""
    return min(max(float(f"{mean_risk:.3g}"), 1e-6), 0.999)
