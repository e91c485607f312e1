"""The built-in classifier, from its terms to its weights."""

import numpy as np

from ppcf_fed.models.classifier import Classifier
from ppcf_server.classifier.design import additive_design
from ppcf_server.classifier.gradients import train_classifier
from ppcf_server.classifier.interactions import with_interactions
from ppcf_server.seam import PluginOracle


class CorrectedClassifier:
    """It starts from synthetic rows, and takes a few private steps on the real ones."""

    def fit(self, oracle: PluginOracle, random: np.random.Generator) -> Classifier:
        schema, kind, synthetic = oracle.schema, oracle.federation.training.classifier.kind, oracle.background
        design = additive_design(schema, oracle.encoding, synthetic)
        if kind == "mlp" or (kind == "auto" and oracle.interactions_possible):
            labels = schema.labels(synthetic)
            design = with_interactions(design, synthetic, labels, random, always=kind == "mlp")
        return train_classifier(oracle.federation, design, synthetic, oracle, oracle.federation.shares_left)
