"""How often real and synthetic rows break a release's rules."""

from typing import Any

from ppcf_fed.data.rules.book import Rulebook
from ppcf_fed.data.schema import Codes


def breach_figures(rules: Rulebook, real: Codes, synthetic: Codes) -> list[dict[str, Any]]:
    """For each rule, declared or found: the share of each kind of row that breaks it."""
    shares = (rules.broken(codes).mean(axis=0).tolist() for codes in (real, synthetic))
    return [
        {"rule": rule.text, "found": rule.found, "real": ours, "synthetic": theirs}
        for rule, ours, theirs in zip(rules.rules, *shares, strict=True)
    ]
