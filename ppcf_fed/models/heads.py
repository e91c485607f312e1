"""What a release predicts beside the risk: a number's mean, or the classes within each side of the risk."""

from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from ppcf_fed.data.schema import MAX_DIGITS, MAX_OUTCOMES, Codes, Schema
from ppcf_fed.frozen import Floats, Frozen
from ppcf_fed.models.classifier import Classifier

Value = Annotated[float, Field(ge=-(10.0**MAX_DIGITS), le=10.0**MAX_DIGITS)]


class Mean(Frozen):
    """A fractional logit (Papke and Wooldridge 1996): the classifier gives the share of the way to `high`."""

    LOSSES: ClassVar[int] = 3

    kind: Literal["number"] = "number"
    classifier: Classifier
    low: Value
    high: Value
    usual: Value  # the synthetic rows' mean: what one would guess with no model

    @property
    def classifiers(self) -> list[Classifier]:
        return [self.classifier]

    def predict(self, codes: Codes) -> Floats:
        return self.low + (self.high - self.low) * self.classifier.risk(codes)

    def losses(self, schema: Schema, codes: Codes, risks: Floats) -> Floats:
        """For each row: the squared error, the absolute error, and the squared error of guessing."""
        values = schema.specs[schema.target_index].values(codes[:, schema.target_index])
        errors = values - self.predict(codes)
        return np.column_stack([errors**2, np.abs(errors), (values - self.usual) ** 2])


class ClassOdds(Frozen):
    """A multinomial logit, fitted as each class against a reference class (Begg and Gray 1984).

    The wanted classes have one reference and the unwanted ones another, and those two have no classifier.
    """

    LOSSES: ClassVar[int] = 2

    kind: Literal["classes"] = "classes"
    against_reference: Annotated[dict[int, Classifier], Field(max_length=MAX_OUTCOMES)]  # by class

    @property
    def classifiers(self) -> list[Classifier]:
        return list(self.against_reference.values())

    def odds(self, codes: Codes, classes: int) -> Floats:
        """Rows by classes."""
        log_odds = np.zeros((len(codes), classes))
        for code in self.against_reference.keys() & range(classes):
            log_odds[:, code] = self.against_reference[code].log_odds(codes)
        return np.exp(log_odds.clip(-30, 30))

    def losses(self, schema: Schema, codes: Codes, risks: Floats) -> Floats:
        """For each row: the log loss, and whether its own class is the likeliest."""
        chances = shared_out(self.odds(codes, len(schema.outcomes)), schema.positive_codes, risks)
        own = schema.outcome.classify(codes)
        return np.column_stack([-np.log(chances[np.arange(len(own)), own]), chances.argmax(axis=1) == own])


Head = Mean | ClassOdds


def shared_out(odds: Floats, positive_codes: list[int], risks: Floats) -> Floats:
    """Each class's chance. By their odds, the positive ones share the risk, and the others the rest."""
    chances, positive = odds.copy(), np.isin(np.arange(odds.shape[1]), positive_codes)
    for side, chance in ((positive, risks), (~positive, 1 - risks)):
        # Indexing would lay the odds out by column, and a lone row's sum would then be rounded otherwise.
        chances[:, side] *= (chance / odds.compress(side, axis=1).sum(axis=1))[:, None]
    return chances
