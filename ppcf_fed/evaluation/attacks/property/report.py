"""The property attack's verdict, and its variants in words."""

from ppcf_fed.evaluation.attacks.findings import Figures, beats_guessing
from ppcf_fed.plugins.attacks import Finding

VARIANTS = {
    "cohort": "From the release: does the whole cohort have many?",
    "hospital": "From every message that the server gets: which hospitals have many?",
    "hospital-sums": "The same, from their parts of sums alone",
}


def finding(figures: Figures) -> Finding:
    variants, kind = figures["variants"], f"{figures['column']} = {figures['category']}"
    if not variants:
        return Finding(
            figures, f"No property was tested: the test rows need patients with and without {kind}"
        )
    told = []
    if "cohort" in variants:
        told.append(f"the release {_shown(variants['cohort'])} whether the cohort has many")
    if views := [found for name, found in variants.items() if name != "cohort"]:
        # The widest view decides, since the best of two would find more by chance.
        told.append(f"the server's view {_shown(views[0])} which hospitals have many")
    evidence = "AUC " + ", ".join(f"{found['auc']:.2f} by {name}" for name, found in variants.items())
    return Finding(figures, f"Of patients with {kind}, {', and '.join(told)}", evidence)


def _shown(figures: Figures) -> str:
    return "showed" if beats_guessing(figures) else "did not clearly show"
