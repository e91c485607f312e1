"""The figures that a sweep's report follows from run to run."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Measure:
    name: str
    axis: str
    path: tuple[str, ...]
    style: str = ".3f"
    spans: tuple[float, ...] = ()  # values that its axis takes in, unless its title names a difference
    losses: tuple[float, ...] = ()  # against no privacy, for each of which a sweep names the smallest ε
    sign: int = 1  # -1 if lower is better
    bounds: tuple[float, float] = (0, 1)  # beyond which no interval is drawn

    @property
    def heading(self) -> str:
        """For a column of a table."""
        return self.axis.partition(" (")[0].removeprefix("Test ")


AUC = Measure("AUC", "Test AUC (higher is better)", ("classifier", "auc"), losses=(0.01, 0.02, 0.05))
DISTANCE = Measure(
    "the synthetic rows' error",
    "Two-column distance (lower is better)",
    ("synthetic", "tvd2"),
    ".1%",
    losses=(0.01, 0.02, 0.05),
    sign=-1,
)
# A sweep leads with those of these that its runs have.
HEADLINES = [
    Measure(
        "the log loss",
        "Log loss (lower is better)",
        ("classifier", "log_loss"),
        losses=AUC.losses,
        sign=-1,
        bounds=(0, math.inf),
    ),
    Measure(
        "R²", "Test R² (higher is better)", ("classifier", "r2"), losses=AUC.losses, bounds=(-math.inf, 1)
    ),
    Measure(
        "concordance", "Concordance (higher is better)", ("classifier", "concordance"), losses=AUC.losses
    ),
    AUC,
    DISTANCE,
]
MEASURES = [
    *HEADLINES,
    Measure(
        "the gap in survival",
        "Kaplan-Meier gap (lower is better)",
        ("synthetic", "survival_gap"),
        ".1%",
        sign=-1,
    ),
    Measure(
        "the share of sound answers",
        "Sound answers (higher is better)",
        ("explanations", "helps_without_noise"),
        ".1%",
    ),
    Measure("the share answered", "Patients with an answer", ("explanations", "coverage"), ".1%"),
]
MEMBERSHIP = Measure("membership AUC", "Membership AUC (0.5 is guessing)", ("attacks", "membership", "auc"))
FIDELITY = Measure(
    "a stolen copy's fidelity", "Fidelity of a stolen copy", ("attacks", "extraction", "fidelity"), ".1%"
)
AUDIT = Measure(
    "the audit's lower bound",
    "The audit's lower bound on ε",
    ("attacks", "audit", "epsilon_lower_bound"),
    ".2f",
    bounds=(0, math.inf),
)
ATTACKS = [
    MEMBERSHIP,
    Measure("linkage risk", "Linkage risk", ("attacks", "linkage", "risk"), ".2f", (0, 1)),
    *(
        Measure(
            f"the AUC for {what}",
            f"AUC for {what}",
            ("attacks", "property", "variants", variant, "auc"),
            ".2f",
            (0.5, 1),
        )
        for variant, what in (
            ("cohort", "the cohort's property"),
            ("hospital", "a hospital's property"),
            ("hospital-sums", "a hospital's, from sums"),
        )
    ),
    FIDELITY,
    AUDIT,
]
LIMITS = {
    MEMBERSHIP: ("the ledger's limit", ("attacks", "membership", "limit_auc")),
    AUDIT: ("the claimed ε", ("attacks", "audit", "epsilon")),
}
