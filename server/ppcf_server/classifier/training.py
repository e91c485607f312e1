"""The built-in classifier, from its terms to its weights."""

import numpy as np

from ppcf_server.classifier.design import additive_design
from ppcf_server.classifier.gradients import corrected_weights
from ppcf_server.classifier.interactions import with_interactions
from ppcf_server.classifier.monotone import nearest_obeying, rises
from ppcf_server.classifier.reruns import uncertainty
from ppcf_server.seam import PluginOracle
from ppcf_server.stored import Fitted


class CorrectedClassifier:
    """It starts from synthetic rows, and takes a few private steps on the real ones."""

    def fit(self, oracle: PluginOracle, random: np.random.Generator) -> Fitted:
        schema, options, synthetic = oracle.schema, oracle.federation.training.classifier, oracle.background
        design = additive_design(schema, oracle.encoding, synthetic)
        if options.kind == "mlp" or (options.kind == "auto" and oracle.interactions_possible):
            design = with_interactions(schema, design, synthetic, random, always=options.kind == "mlp")
        inputs = design.inputs(synthetic)
        weights, belief = corrected_weights(oracle, design, inputs, oracle.federation.shares_left)
        constraints = rises(schema, design.features, design.basis)
        weights = nearest_obeying(weights[None], belief.covariance, constraints)[0]
        balanced = options.threshold == "balanced"
        reruns = uncertainty(design, inputs, weights, belief, constraints, random, balanced=balanced)
        return Fitted(design.classifier(weights), reruns)
