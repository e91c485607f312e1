"""Linkage's verdict, and its variants in words."""

from ppcf_fed.evaluation.attacks.findings import Figures
from ppcf_fed.plugins.attacks import Finding

LEAST_RISK = 0.05  # below which chance links can explain it
VARIANTS = {
    "singling-out": "An answer is much nearer to one patient than to any other",
    "inference": "Linked by the other columns, it gives away a hidden one",
}


def finding(figures: Figures) -> Finding:
    if not figures["answers"]:
        return Finding(figures, "The provider gave no answer that could be linked to anyone", leaked=False)
    evidence = "risk {:.2f}, 95% interval {:.2f} to {:.2f}".format(figures["risk"], *figures["interval"])
    if leaked := bool(figures["interval"][0] > 0 and figures["risk"] >= LEAST_RISK):
        verdict = "PATIENTS GOT OUT: answers could be tied to the rows of those who were trained on"
    else:
        verdict = "Answers were not clearly tied to those who were trained on more than to others"
    return Finding(figures, verdict, evidence, leaked)
