"""What a hospital has spent and sent, for its administrator."""

import math
from pathlib import Path

from scipy.optimize import brentq

from ppcf_clients.ledger_file import RunRecord, Sent, total_cost
from ppcf_fed.deployment.hospital import SETTINGS, read_ledger, read_terms
from ppcf_fed.privacy import accounting
from ppcf_fed.privacy.ledger import Limit

CONTENTS = {  # where the kind does not say it
    "risks": "counts of held-out patients",
    "losses": "errors on held-out patients",
    "visits": "counts of patients by their visits",
    "network": "gradient",
    "trees": "gradient",
    "tallies": "counts of patients who keep or break a rule",
    "critic": "network weights",
}
FOR_A_ROW = "That is for one row, since hospital.yaml does not say who a patient is."
EXPOSED = "WARNING: No ε holds for the rows that were read by a run that is marked NOT PRIVATE."


def statement(folder: Path) -> str:
    """The text of `ppcf hospital ledger`."""
    terms, ledger = read_terms(folder), read_ledger(folder)
    limit = terms.limit.counting_drafts(ledger, folder / SETTINGS)
    lines = [line for run in ledger.runs for line in _run_lines(run, limit)] or ["Nothing has been sent.", ""]
    if limit.epsilon is None:
        return "\n".join([*lines, f"{terms.name} is set to rehearse, and has no limit."])
    spent = total_cost(ledger.runs, limit)
    left = limit.capacity - spent
    drafted = limit.model_copy(update={"draft": None}).capacity - limit.capacity
    drafts = len(ledger.drafts)
    note = {0: "", 1: ", counting the schema's draft"}.get(
        drafts, f", counting the drafts of {drafts} schemas"
    )
    requests = sum(run.requests for run in ledger.runs)
    room = f"One more run may have up to ε = {_room(limit, left):g}."
    return "\n".join(
        [
            *lines,
            f"{terms.name} has spent ε = {_epsilon(limit, spent + drafted):.3g} "
            f"of its lifetime {limit.epsilon:g}, at δ = {limit.delta:g}{note}.",
            room if left > limit.capacity / 1_000 else "No more runs fit.",
            f"Its rows were read for {requests:,} of its lifetime {terms.limit.requests:,} requests.",
            *([] if terms.is_said else [FOR_A_ROW]),
            "A run costs the larger of its training and its evaluation, as no patient is in both.",
            *([EXPOSED] if any(run.requests and not run.private for run in ledger.runs) else []),
        ]
    )


def _run_lines(run: RunRecord, lifetime: Limit) -> list[str]:
    memory, agreed = run.memory, run.memory.ledger.limit
    terms = "with no limit" if agreed.epsilon is None else f"at ε = {agreed.epsilon:g}, δ = {agreed.delta:g}"
    warning = "" if run.private else ", NOT PRIVATE"
    return [
        f"Run {memory.run[:8]} {terms}{warning}",
        f"  {'Time (UTC)':<21}{'For':<22}{'Of lifetime':>11}{'Bytes':>10}  What was sent",
        *(
            f"  {sent.time:%Y-%m-%d %H:%M:%S}  {sent.purpose:<22}"
            f"{_share(sent, lifetime):>11}{sent.size:>10,}  {_content(sent)}"
            for sent in run.sent
        ),
        "",
    ]


def _share(sent: Sent, limit: Limit) -> str:
    if not (charge := sent.charge) or limit.epsilon is None:
        return "-"
    return f"{limit.cost(charge) / limit.capacity:.2%}"


def _content(sent: Sent) -> str:
    if not sent.size:
        return "no reply, or an error without its cause"
    if not sent.charge:
        return "name, public key and terms"
    noise = "noisy" if sent.charge.noise_multiplier else "EXACT"
    others = sent.masked_with if len(sent.masked_with) <= 4 else [f"{len(sent.masked_with)} hospitals"]
    return f"{noise} {CONTENTS.get(sent.kind, sent.kind)}" + (
        f", masked with {', '.join(others)}" if others else ""
    )


def _epsilon(limit: Limit, spent: float) -> float:
    """The ε at the limit's δ that `spent` comes to."""
    if not 0 < spent < math.inf:
        return spent
    if (order := limit.order) is None:
        return accounting.gaussian_epsilon(math.sqrt(spent), limit.delta)
    return spent + accounting.renyi_overhead(order, limit.delta)


def _room(limit: Limit, left: float) -> float:
    """The largest ε of a default run, at the limit's δ, that costs no more than is `left`."""

    def excess(epsilon: float) -> float:
        run = limit.model_copy(update={"epsilon": epsilon, "accounting": "gaussian"})
        return (limit.cost(run.whole_budget) if run.capacity > 0 else 0) - left

    assert limit.epsilon
    exact = brentq(excess, 1e-4, limit.epsilon * 1.01) if excess(1e-4) < 0 else 0.0
    return math.floor(exact * 1_000) / 1_000
