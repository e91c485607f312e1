"""Who adds the noise, and so against whom the promise holds."""

from typing import Literal

Trust = Literal["secure", "local", "central", "alone", "none"]
Unit = Literal["patient", "row"]  # what the promise is for: a row, where nothing says whose it is


def holds_against(trust: Trust, colluding: int) -> str:
    """The end of the sentence "This holds against ..."."""
    allies = "any one hospital" if colluding == 1 else f"any {colluding} hospitals"
    # A hospital knows its own share of the noise, so it counts as colluding even by itself.
    secure = f"anyone, including the server together with {allies}"
    return {
        "secure": secure if colluding else "the server and outsiders, but not the other hospitals",
        "local": "everyone outside the patient's own hospital, all together",
        "central": "anyone but the curator who pooled the rows",
        "alone": "everyone outside the patient's own hospital, all together",
        "none": "nobody",
    }[trust]
