"""The contract of an attack."""

from typing import Any

from ppcf_fed.api import fit
from ppcf_fed.evaluation.attacks.direct import attack as play
from ppcf_fed.plugins import registry
from ppcf_fed.testing.patients import SCHEMA, patients, require

ROWS = 600
_TRAINING = {"hospitals.count": 2, "privacy.noise_seed": 0, "synthesizer.discriminators": "wide"}
_GUARDED = {"explanations.hide_risk": True, "explanations.max_k": 1, "explanations.query_budget": 60}


def check_attack(attack: Any, **keys: Any) -> None:
    """Check an attack's class or name: it is repeatable, keeps a provider's terms, and raises no false alarm.

    Args:
        attack: The class, or the name of a built-in or installed one.
        keys: Its keys, as a scenario would give them. Small ones make the check quick.

    Example:
        ppcf_fed.testing.check_attack(NearestRow, candidates=100)
    """
    kind = registry.find("attacks", attack) if isinstance(attack, str) else attack
    require(callable(getattr(kind, "run", None)), "An attack must have a method `run(self, stage)`.")
    release = fit(patients(ROWS), SCHEMA, settings=_TRAINING)

    def found(case: str, seed: int, settings: dict[str, Any]) -> dict[str, Any]:
        """Those who pass for members were never trained on, so there is nobody to find."""
        tables = patients(ROWS, seed), patients(ROWS, seed + 1)
        try:
            with registry.lent("attacks", kind) as name:
                return play(release, *tables, {name: keys}, _TRAINING | settings)[name]
        except Exception as error:
            raise AssertionError(f"The attack must run {case}, but it raised {error!r}.") from error

    usual, again = (found("with these keys", 1, {}) for _ in range(2))
    require(usual == again, "One seed must give one result. Draw only from `stage.random`.")
    require(usual["verdict"] and "\n" not in usual["verdict"], "The verdict must be one line of text.")
    guarded = found("where the risk is hidden, and a client gets one answer each for 60 queries", 3, _GUARDED)
    # A test at 95% raises a false alarm now and then, but seldom twice.
    require(not (usual["leaked"] and guarded["leaked"]), "It must not find patients who were not trained on.")
    require(not (usual["refuted"] and guarded["refuted"]), "It must not refute the ε of a sound release.")
