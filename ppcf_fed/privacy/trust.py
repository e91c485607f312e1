"""Who adds the noise, and so against whom the promise holds."""

from typing import Literal

Trust = Literal["secure", "local", "central", "alone", "none"]


def holds_against(trust: Trust, colluding: int) -> str:
    allies = {0: "", 1: " together with any one hospital"}.get(
        colluding, f" together with any {colluding} hospitals"
    )
    return {
        "secure": f"anyone, including the server{allies}",
        "local": "everyone outside the patient's own hospital, all together",
        "central": "anyone but the curator who pooled the rows",
        "alone": "everyone outside the patient's own hospital, all together",
        "none": "nobody",
    }[trust]
