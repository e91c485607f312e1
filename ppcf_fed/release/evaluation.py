"""evaluation.json: how a deployment's classifier did on held-out patients. It is part of the release."""

from ppcf_fed.frozen import Frozen, added


class Estimate(Frozen):
    value: float
    noise: float  # the standard error that the privacy noise causes; sampling error comes on top


class Evaluation(Frozen):
    """A figure is None where too few patients, or hospitals, were there to give it."""

    format_version: int = 1
    threshold: float
    visits: int = added(1)  # the most that count of one patient. Above one, every figure is of visits
    patients: Estimate | None = None
    positives: Estimate | None = None
    auc: Estimate | None = None
    sensitivity: Estimate | None = None
    specificity: Estimate | None = None
    # Of a number, and of three or more classes.
    r2: Estimate | None = added(None)
    mean_absolute_error: Estimate | None = added(None)
    log_loss: Estimate | None = added(None)
    accuracy: Estimate | None = added(None)

    def __str__(self) -> str:
        rows = [
            ("Held-out patients" if self.visits == 1 else "Held-out visits", self.patients, ",.0f"),
            ("  with the outcome", self.positives, ",.0f"),
            ("AUC", self.auc, ".3f"),
            ("Sensitivity", self.sensitivity, ".1%"),
            ("Specificity", self.specificity, ".1%"),
        ]
        further = [
            ("R²", self.r2, ".3f"),
            ("Mean absolute error", self.mean_absolute_error, ".3g"),
            ("Log loss", self.log_loss, ".3f"),
            ("Accuracy", self.accuracy, ".1%"),
        ]
        rows += [row for row in further if row[1]]
        lines = [
            f"{name:<21}{f'{figure.value:{form}} ± {figure.noise:{form}}' if figure else 'too few to tell'}"
            for name, figure, form in rows
        ]
        note = f"The threshold is {self.threshold:.1%}. ± is one standard error of the privacy noise alone."
        return "\n".join([*lines, note])
