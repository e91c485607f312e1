"""The built-in classifier, from its terms to its weights."""

import numpy as np

from ppcf_server.classifier.design import Design, additive_design
from ppcf_server.classifier.gradients import corrected_weights
from ppcf_server.classifier.interactions import with_interactions
from ppcf_server.classifier.monotone import nearest_obeying, rises
from ppcf_server.classifier.reruns import uncertainty
from ppcf_server.classifier.trees import with_trees
from ppcf_server.seam import PluginOracle
from ppcf_server.stored import Fitted


class CorrectedClassifier:
    """It starts from synthetic rows, and takes a few private steps on the real ones."""

    def fit(self, oracle: PluginOracle, random: np.random.Generator) -> Fitted:
        schema, options, synthetic = oracle.schema, oracle.federation.training.classifier, oracle.background
        design = additive_design(schema, oracle.encoding, synthetic)
        if options.kind == "mlp" or (options.kind != "logistic" and oracle.interactions_possible):
            design = with_interactions(schema, design, synthetic, random, always=options.kind == "mlp")
        labels = None
        if options.kind != "logistic":
            design, labels = with_trees(oracle, design, random)
        design = self.embodied(oracle, design, random)
        inputs = design.inputs(synthetic)
        weights, belief = corrected_weights(
            oracle, design, inputs, oracle.federation.shares_left, relabelled=labels
        )
        constraints = rises(schema, design.features, design.basis)
        weights = nearest_obeying(weights[None], belief.covariance, constraints)[0]
        balanced = options.threshold == "balanced"
        reruns = uncertainty(design, inputs, weights, belief, constraints, random, balanced=balanced)
        return Fitted(design.classifier(weights), reruns)

    def embodied(self, oracle: PluginOracle, design: Design, random: np.random.Generator) -> Design:
        """The design whose classifier is trained and released."""
        return design
