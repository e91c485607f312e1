"""DP-CTGAN and its baselines, from the encoding to the finished generator."""

import numpy as np

from ppcf_fed.models.generator import Generator
from ppcf_server.ctgan.copula import train_copula
from ppcf_server.ctgan.deep import train_deep
from ppcf_server.ctgan.encoder import encode, encode_publicly
from ppcf_server.ctgan.generator import GeneratorTrainer
from ppcf_server.ctgan.plan import make_plan
from ppcf_server.ctgan.refinement import Refinement
from ppcf_server.ctgan.wide import train_wide
from ppcf_server.oracle import MarginalOracle


class DpCtgan:
    """The built-in synthesizer. docs/method.md explains each step."""

    def fit(self, oracle: MarginalOracle, rows: int, random: np.random.Generator) -> Generator:
        """A release stores the generator itself, so it needs no rows."""
        federation, schema = oracle.federation, oracle.schema
        training = federation.training
        # Under `local`, the noise counts the other hospitals already.
        noisy_parties = 1 if training.trust == "local" else len(federation.members)
        plan = make_plan(training.synthesizer, oracle.rows, oracle.whole_noise, noisy_parties, oracle.budget)
        focus = [column for column, name in enumerate(schema.names) if name in training.synthesizer.focus]

        encoder = encode if plan.recipe.private_encoding else encode_publicly
        trainer = GeneratorTrainer(schema, *encoder(oracle, schema, plan.encoding), plan, training.seed)
        if plan.wide:
            oracle.interactions_possible = train_wide(oracle, trainer, plan, focus, random)
        refinement = Refinement(oracle, trainer, plan, focus, random) if plan.refinement else None
        if refinement:
            refinement.train()
        if plan.deep:
            train_deep(federation, trainer, plan, random)
        else:
            trainer.fit(plan.late_steps, pace=0.2)  # the steps that they would have guided
        generator = refinement.linked() if refinement else trainer.finished()
        return train_copula(oracle, generator, plan.copula, random) if plan.copula else generator
