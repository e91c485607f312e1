"""The audit's verdict, and its checks in words."""

from ppcf_fed.evaluation.attacks.findings import Figures
from ppcf_fed.plugins.attacks import Finding

CHECKS = {
    "noise_size": "the noise has the stated size",
    "fresh_noise": "no noise is used twice",
    "clipping": "one row moves a message by no more than is stated",
    "public_requests": "the requests and the release read the table only through noisy replies",
    "split": "dropping a line of the CSV moves no other patient",
}


def finding(figures: Figures) -> Finding:
    bound, claim = figures["epsilon_lower_bound"], figures["epsilon"]
    proved = f"canaries prove an ε of at least {bound:.2f}"
    if claim is None:
        return Finding(figures, "No ε is claimed", f"{proved}, with 95% confidence")
    if not figures["passed"]:
        reasons = ["canaries prove an ε over the claimed one"] if bound > claim else []
        reasons += [
            f"it is not true that {CHECKS[n]}" for n, c in figures["checks"].items() if not c["passed"]
        ]
        verdict = f"THE AUDIT FAILED: {'; '.join(reasons)}. Do not share the release"
        return Finding(figures, verdict, f"{proved}, against the claimed {claim:g}", refuted=True)
    evidence = f"{proved}, against the claimed {claim:g}; {len(figures['checks'])} direct checks passed"
    if exposed := figures["noise_that_checks_expose"]:
        evidence += f", and would have seen the noise cut to {exposed:.0%}"
    verdict = "The audit found no fault"
    if "public_requests" not in figures["checks"]:
        verdict += ", but could not check the requests: training on one table with one seed does not repeat"
    return Finding(figures, verdict, evidence)
