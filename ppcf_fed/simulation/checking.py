"""`ppcf check`: every fault of a scenario and its tables, or else the plan for the budget."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from textwrap import fill
from typing import Any

import numpy as np

from ppcf_fed.data.outcomes import TimeToEvent
from ppcf_fed.data.schema import Category, Schema
from ppcf_fed.errors import InputError
from ppcf_fed.plugins import registry
from ppcf_fed.privacy.ledger import DRAFT
from ppcf_fed.privacy.trust import holds_against
from ppcf_fed.simulation.cohort import Cohort, Tables, read_tables, split_tables, tables_key
from ppcf_fed.simulation.scenario.loading import Source, load_tables_part, load_variants
from ppcf_fed.simulation.scenario.model import ByColumn, Scenario
from ppcf_fed.simulation.scenario.papers import load_paper

OFTEN, FOLLOWED = 0.25, 0.02
# Between one hospital's distribution of a column and the others', as Kolmogorov and Smirnov measure it.
FAR_APART = 0.7
FEWEST_COMPARED = 30
MOST_NAMED = 10


def check(scenario: Source, settings: Mapping[str, Any] | None = None) -> str:
    """The plan in words. Raises an InputError that lists the faults, if there are any."""
    pairs, faults, scenarios = (settings or {}).items(), list[str](), list[Scenario]()
    try:
        paper = load_paper(scenario, pairs)
        scenarios = [paper.scenario] if paper else [each.scenario for each in load_variants(scenario, pairs)]
    except InputError as error:
        faults.append(str(error))
        with suppress(InputError):  # a fault elsewhere need not hide those of the tables
            scenarios = [load_tables_part(scenario, pairs)]
    tables: list[Tables] = []
    for each in {tables_key(each): each for each in scenarios}.values():
        try:
            tables.append(read_tables(each))
        except InputError as error:
            faults.append(str(error))
    if faults:
        raise InputError(*dict.fromkeys(faults))
    if paper:
        return "No faults. This reproduces a paper, and writes no release."
    first, runs = scenarios[0], len(scenarios)
    sweep = [f"The sweep has {runs:,} runs, and each spends its own budget. The first:"] if runs > 1 else []
    return "\n".join(["No faults. Nothing was spent.", *sweep, *_plan(first, split_tables(first, tables[0]))])


def _unlike_the_others(cohort: Cohort, schema: Schema) -> Iterator[str]:
    """Swapped codes and unknown units, which no one table shows. Another case mix can look the same."""
    for column, (name, spec) in enumerate(schema.columns.items()):
        values, everyone = np.unique(cohort.pooled[:, column], return_counts=True)
        filled = values < spec.levels
        for hospital, visits in cohort.hospitals.items():
            own = np.bincount(np.searchsorted(values, visits.codes[:, column]), minlength=len(values))[filled]
            others = everyone[filled] - own
            if not FEWEST_COMPARED <= own.sum() <= others.sum() * 2:
                continue
            gaps = own / own.sum() - others / others.sum()
            if np.abs(gaps if isinstance(spec, Category) else gaps.cumsum()).max() > FAR_APART:
                yield (
                    f"WARNING: {hospital}'s {name!r} has little in common with the other hospitals'. "
                    "If its patients are not so different, its codes or its unit are."
                )


def _plan(scenario: Scenario, cohort: Cohort) -> list[str]:
    from ppcf_server.budget import ROW_COUNT, shortage, synthesizer_share
    from ppcf_server.ctgan.plan import make_plan

    schema, privacy, limit = scenario.data.table_schema, scenario.privacy, scenario.limit
    rows, hospitals = sum(len(visits.counts) for visits in cohort.hospitals.values()), len(cohort.hospitals)
    positive = float(np.mean(schema.labels(cohort.pooled))) if schema.target else None
    having = f"{positive:.1%} have {schema.outcome.condition}" if schema.target else "there is no target"
    lines = [
        f"{rows:,} {scenario.data.unit}s at {hospitals:,} hospital{'s' * (hospitals > 1)} to train on, and "
        f"{len(np.unique(cohort.test_patients)):,} to test on; {having}. These figures are exact, so keep "
        "them to yourself."
    ]
    if len(cohort.pooled) > rows:
        lines.append(
            f"They have {len(cohort.pooled):,} and {len(cohort.test):,} visits, and the share is of those. "
            "Counting the visits will take about 2% of the budget."
        )
    if schema.target and isinstance(outcome := schema.outcome, TimeToEvent):
        followed = np.mean(outcome.known(cohort.pooled))
        lines.append(f"{1 - followed:.1%} are censored before the horizon, and count up to that time.")
        if np.mean(cohort.pooled[:, outcome.time] >= outcome.last) < FOLLOWED:
            lines.append("WARNING: hardly anyone is followed as far as the horizon. Choose an earlier one.")
    if schema.target and not any(schema.specs[column].mutable for column in schema.predictors):
        lines.append("WARNING: no column is mutable, so no explanation can be found. Open one in the schema.")
    for name, spec, codes in zip(schema.names, schema.specs, cohort.pooled.T, strict=True):
        if isinstance(spec, Category) and spec.other and name != schema.target:
            share = np.mean(codes == spec.categories.index(spec.other))
            if share > OFTEN:
                lines.append(f"WARNING: {share:.0%} of {name!r} is {spec.other!r}. Add the known categories.")
    if scenario.hospitals.files or isinstance(scenario.hospitals.split, ByColumn):
        lines += islice(_unlike_the_others(cohort, schema), MOST_NAMED)
    if limit.epsilon is None:
        return [fill(line, 100) for line in [*lines, "NOT PRIVATE: no noise is added (trust: none)."]]
    if privacy.noise_seed is not None:
        lines.append("NOT PRIVATE: whoever knows privacy.noise_seed can remove the noise.")
    noises = {"secure": hospitals / max(1, hospitals - privacy.colluding), "local": hospitals}
    noise = limit.noise_for(limit.capacity) * math.sqrt(noises.get(privacy.trust, 1))
    together = rows / hospitals if privacy.trust == "alone" else rows
    if warning := shortage(together, noise, len(schema.columns), positive):
        lines.append(f"WARNING: {warning}")
    lines.append(
        f"ε = {limit.epsilon:g} and δ = {limit.delta:g} hold for each {scenario.data.unit}, against "
        f"{holds_against(privacy.trust, privacy.colluding)}. The budget will be spent about so:"
    )
    for_rows = synthesizer_share(schema, searching=scenario.synthesizer.find_rules)
    parts = {"synthesizer": for_rows}
    if scenario.synthesizer.kind in registry.BUILT_IN["synthesizers"]:
        parties = hospitals if privacy.trust == "secure" else 1
        plan = make_plan(scenario.synthesizer, together, noise, parties, for_rows)
        parts = {
            "column histograms": plan.encoding,
            "wide discriminators": plan.wide,
            "refinement": plan.refinement,
            "deep discriminators": plan.deep,
            "correlations": plan.copula,
        }
    left = limit.capacity / limit.model_copy(update={"draft": None}).capacity
    # The search for rules ends with its last candidate, and the classifier gets what is left.
    last = "classifier and rules" if scenario.synthesizer.find_rules else "classifier"
    last = last if schema.target else "rules, at most"
    parts = {"row count": ROW_COUNT, **parts, last: 1 - ROW_COUNT - for_rows}
    shares = {f"{DRAFT} (spent already)": 1 - left} | {name: left * part for name, part in parts.items()}
    return [*(fill(line, 100) for line in lines), *(f"{s:7.1%}  {name}" for name, s in shares.items() if s)]
