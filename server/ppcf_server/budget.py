"""How the budget is split among the protocol's steps, and when it is too small to be of use."""

from ppcf_fed.data.schema import Schema

ROW_COUNT = 0.005
CLASSIFIER = 0.28
SYNTHESIZER = 1 - ROW_COUNT - CLASSIFIER
# One round of the search for rules. The synthesizer gives up the first, and the classifier any others.
RULES = 0.019
FOR_A_NUMBER = 0.14  # that the synthesizer gives up, as a number needs a model of its mean too
# With no classifier, the synthesizer leaves only what all rounds of that search may need.
SYNTHESIZER_ALONE = 1 - ROW_COUNT - 4.5 * RULES
# The fewest patients for each unit of noise, by column and with the rarer outcome, that are of any use.
# The second is 10, and two standard errors of its own noisy estimate.
LEAST_PER_COLUMN, LEAST_FOR_OUTCOME = 5.0, 14.0


def synthesizer_share(schema: Schema, *, searching: bool) -> float:
    """Of the whole budget, with or without a search for rules."""
    if schema.target is None:
        return SYNTHESIZER_ALONE
    return SYNTHESIZER - RULES * searching - FOR_A_NUMBER * (schema.outcome.kind == "number")


def shortage(rows: float, noise: float, columns: int, positive_share: float | None) -> str | None:
    """A warning if there is too little data for this ε to give anything of use."""
    ratio = rows / max(noise, 1)
    if ratio / columns < LEAST_PER_COLUMN:
        problem = "There are too few patients for so many columns at this ε: the release is mostly noise"
    elif positive_share is not None and min(positive_share, 1 - positive_share) * ratio < LEAST_FOR_OUTCOME:
        problem = "Too few patients have one of the outcomes for this ε: the classifier is mostly noise"
    else:
        return None
    return f"{problem}. Add patients or hospitals, remove columns, or raise ε."
