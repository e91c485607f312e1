"""A classifier: logistic regression by private gradient descent with momentum."""

import numpy as np

from ppcf_fed.plugins import Oracle, RiskModel


class Descent:
    def __init__(self, steps: int = 12) -> None:
        self.steps = steps

    def fit(self, oracle: Oracle, random: np.random.Generator) -> RiskModel:
        # The synthetic rows are free. They give the starting point, and a safe length of step.
        synthetic = oracle.synthetic(5_000)
        inputs = np.c_[np.ones(len(synthetic)), oracle.one_hot(synthetic)]
        base_rate = np.clip(oracle.labels(synthetic).mean(), 0.01, 0.99)
        weights = np.r_[np.log(base_rate / (1 - base_rate)), np.zeros(inputs.shape[1] - 1)]
        rate = 4 * len(inputs) / np.linalg.norm(inputs, 2) ** 2

        velocity, clip = np.zeros_like(weights), np.sqrt(len(oracle.sizes))
        for _ in range(self.steps):
            gradient = oracle.gradient(RiskModel(weights[0], weights[1:]), 1 / self.steps, clip)
            velocity = 0.8 * velocity + gradient.values / oracle.rows
            weights = weights - rate * velocity
        return RiskModel(weights[0], weights[1:])
