"""Wording that several attacks share. It claims no more than was measured."""

from typing import Any

from ppcf_fed.plugins.attacks import Finding

Figures = dict[str, Any]

VERDICT_KEYS = ("verdict", "evidence", "leaked", "refuted")  # of a `Finding`, stored beside its figures


def beats_guessing(figures: Figures | None) -> bool:
    return bool(figures and figures["interval"] and figures["interval"][0] > 0.5)


def auc_in_words(figures: Figures) -> str:
    return "AUC {:.2f}, 95% interval {:.2f} to {:.2f}".format(figures["auc"], *figures["interval"])


def membership_finding(figures: Figures) -> Finding:
    if figures["auc"] is None:
        return Finding(figures, "There were too few queries to test membership")
    limit, found = figures["limit_auc"], beats_guessing(figures)
    evidence = [auc_in_words(figures), f"the ledger allows {limit:.2f}" if limit else "no ledger limits it"]
    leaked = found and figures["beats_limit"] is not False
    if leaked:
        verdict = "MEMBERSHIP GOT OUT: an attack told who was trained on"
    elif found:
        verdict = "An attack beat guessing at who was trained on, but not the ledger's limit"
    else:
        verdict = "No attack told who was trained on clearly better than guessing"
        if limit and figures["interval"][1] > limit:
            evidence.append("the candidates were too few to test that limit")
    if found and beats_guessing(figures.get("blind")):
        verdict += ". The test rows differ from the training rows, which alone may explain this"
    return Finding(figures, verdict, "; ".join(evidence), leaked)
