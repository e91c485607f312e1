"""What the attacks found, in one paragraph that claims no more than was measured."""

from typing import Any

Figures = dict[str, Any]

SCOPE = (
    "Differential privacy protects patients. It does not protect the model, or facts about the population. "
    "An attack that fails shows only that this attack failed."
)
LEAST_RISK = 0.05  # of linkage, below which chance links can explain it
CHECKS = {
    "noise_size": "the noise has the stated size",
    "fresh_noise": "no noise is used twice",
    "clipping": "one row moves a message by no more than is stated",
    "public_requests": "the requests and the release read the table only through noisy replies",
    "split": "dropping a line of the CSV moves no other patient",
}


def verdict(metrics: Figures) -> str:
    tell = {
        "membership": _membership,
        "linkage": _linkage,
        "property": _property,
        "extraction": _extraction,
        "audit": _audit,
    }
    sentences = [tell[name](figures) for name, figures in metrics["attacks"].items()]
    return " ".join(filter(None, [_baseline(metrics["provider"]), *sentences, SCOPE]))


def alarming(metrics: Figures) -> bool:
    """Whether patients got out, beyond what a guarantee allows, or the guarantee was refuted."""
    membership, linkage, audit = (
        metrics.get("attacks", {}).get(n) for n in ("membership", "linkage", "audit")
    )
    return bool(
        (membership and _found(membership) and membership["beats_limit"] is not False)
        or (linkage and _linked(linkage))
        or (audit and audit["passed"] is False)
    )


def _baseline(provider: Figures) -> str:
    rows = {"real": "real rows as answers", "real-noised": "real rows with added noise as answers"}
    parts = [
        rows.get(provider["source"]),
        "an overfitted model" if provider["model"] == "overfitted" else None,
    ]
    told = " and ".join(filter(None, parts))
    return told and f"The provider that was attacked is a baseline, with {told}: no ε covers it."


def _found(figures: Figures) -> bool:
    return bool(figures.get("interval") and figures["interval"][0] > 0.5)


def _linked(figures: Figures) -> bool:
    return bool(figures["interval"][0] > 0 and figures["risk"] >= LEAST_RISK)


def _auc(figures: Figures) -> str:
    return "AUC {:.2f}, 95% interval {:.2f} to {:.2f}".format(figures["auc"], *figures["interval"])


def _membership(figures: Figures) -> str:
    if figures["auc"] is None:
        return "There were too few queries to test membership."
    limit = figures["limit_auc"]
    told = f"{_auc(figures)}; " + (f"the ledger allows {limit:.2f}" if limit else "no ledger limits it")
    if not _found(figures):
        few = " The candidates were too few to test that limit." * bool(
            limit and figures["interval"][1] > limit
        )
        return f"No attack told who was trained on clearly better than guessing ({told}).{few}"
    unlike = " The test rows differ from the training rows, which alone may explain this." * _found(
        figures["blind"]
    )
    if figures["beats_limit"] is False:
        return f"An attack beat guessing at who was trained on, but not the limit ({told}).{unlike}"
    return f"MEMBERSHIP GOT OUT: an attack told who was trained on ({told}).{unlike}"


def _linkage(figures: Figures) -> str:
    if not figures["answers"]:
        return "The provider gave no answer that could be linked to anyone."
    told = "risk {:.2f}, 95% interval {:.2f} to {:.2f}".format(figures["risk"], *figures["interval"])
    if _linked(figures):
        return f"PATIENTS GOT OUT: answers could be tied to the rows of those who were trained on ({told})."
    return f"Answers were not clearly tied to those who were trained on more than to others ({told})."


def _property(figures: Figures) -> str:
    variants, kind = figures["variants"], f"{figures['column']} = {figures['category']}"
    questions = {
        "cohort": ("The release", f"whether the cohort has many patients with {kind}"),
        "hospital": ("The server's whole view", f"which hospitals have many patients with {kind}"),
        "hospital-sums": ("The hospitals' parts of sums, by themselves,", "which have many"),
    }
    told = [
        f"{source} {'showed' if _found(found) else 'did not clearly show'} {what} ({_auc(found)})."
        for name, (source, what) in questions.items()
        if (found := variants.get(name))
    ]
    return " ".join(told) or f"No property was tested: the test rows need patients with and without {kind}."


def _extraction(figures: Figures) -> str:
    copied = "can be copied" if figures["interval"][0] > figures["guessing"] else "was not clearly copied"
    return (
        f"The model {copied}: after {figures['queries']:,} queries a copy agreed with "
        f"{figures['fidelity']:.1%} of its decisions, where guessing gets {figures['guessing']:.0%}."
    )


def _audit(figures: Figures) -> str:
    bound, claim = figures["epsilon_lower_bound"], figures["epsilon"]
    if claim is None:
        return f"The audit proves that ε is at least {bound:.2f}, with 95% confidence; none is claimed."
    failed = [CHECKS[name] for name, check in figures["checks"].items() if not check["passed"]]
    if not figures["passed"]:
        reasons = [f"canaries prove an ε of at least {bound:.2f}, over the claimed {claim:g}"] * (
            bound > claim
        )
        reasons += [f"it is not true that {check}" for check in failed]
        return f"THE AUDIT FAILED: {'; '.join(reasons)}. Do not share the release."
    exposed = figures["noise_that_canaries_expose"]
    canaries = (
        f"The canaries would have seen it cut to {100 * exposed:g}%."
        if exposed
        else "The canaries were too few to refute this ε."
    )
    return (
        f"The audit found no fault: its canaries prove an ε of at least {bound:.2f}, against the claimed "
        f"{claim:g}, and its {len(figures['checks'])} direct checks passed. Those would have seen the noise "
        f"cut to {figures['noise_that_checks_expose']:.0%} of the stated. {canaries}"
    )
