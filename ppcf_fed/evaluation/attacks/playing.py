"""The referee's side of each attack: it sets the game, knows the answers, and scores the guesses."""

from collections.abc import Callable
from typing import Any

from ppcf_fed.evaluation.attacks.audit.game import audit_figures
from ppcf_fed.evaluation.attacks.extraction.game import extraction_figures
from ppcf_fed.evaluation.attacks.linkage.game import linkage_figures
from ppcf_fed.evaluation.attacks.membership.game import membership_figures
from ppcf_fed.evaluation.attacks.property.game import property_figures
from ppcf_fed.evaluation.attacks.stage import Stage as Stage
from ppcf_fed.evaluation.metrics import Figures
from ppcf_fed.threads import one_thread

GAMES: dict[str, Callable[[Stage, Any], Figures]] = {
    "membership": membership_figures,
    "linkage": linkage_figures,
    "property": property_figures,
    "extraction": extraction_figures,
    "audit": audit_figures,
}


def attack_figures(stage: Stage) -> Figures:
    attacks = stage.scenario.attacks
    with one_thread():
        return {name: GAMES[name](stage, getattr(attacks, name)) for name in attacks.names()}
