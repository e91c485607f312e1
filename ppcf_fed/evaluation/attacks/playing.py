"""Playing attacks on a stage, and storing what they found."""

import json
from collections.abc import Mapping
from contextlib import closing
from typing import Any

from ppcf_fed.data.schema import Codes
from ppcf_fed.data.visits import Visits
from ppcf_fed.errors import InputError, PluginError
from ppcf_fed.evaluation.attacks.findings import VERDICT_KEYS, Figures
from ppcf_fed.evaluation.attacks.stage import Stage as Stage
from ppcf_fed.explain.outside import OutsideModel
from ppcf_fed.plugins.attacks import Attack, Finding
from ppcf_fed.simulation.scenario import Scenario
from ppcf_fed.threads import one_thread

FEWEST_ATTACKED = 50
USUAL_THRESHOLD = 0.5


def require_rows(hospitals: dict[str, Visits], test: Codes) -> None:
    for rows, kind in ((sum(map(len, hospitals.values())), "training"), (len(test), "test")):
        if rows < FEWEST_ATTACKED:
            raise InputError(
                f"attacks: {rows} {kind} rows are too few to attack. Give at least {FEWEST_ATTACKED}."
            )


def own_model(scenario: Scenario) -> OutsideModel | None:
    """The model in the scenario's ONNX file, if it names one. Raises an `InputError` if it does not fit."""
    terms, schema = scenario.explanations, scenario.data.table_schema
    if not terms.model_file:
        return None
    return OutsideModel(terms.model_file, schema, terms.threshold or USUAL_THRESHOLD, terms.classes)


def attack_metrics(stage: Stage, attacks: Mapping[str, Attack] | None = None) -> Figures:
    """`provider` and `attacks` of metrics.json. By default, the attacks are the scenario's."""
    with closing(stage), one_thread():
        chosen = attacks or stage.scenario.attacks.built()
        found = {name: _stored(name, attack.run(stage)) for name, attack in chosen.items()}
    return {"provider": stage.scenario.explanations.model_dump(), "attacks": found}


def _stored(name: str, finding: Finding) -> Figures:
    """The figures and the verdict side by side, as plain JSON in which NaN is null."""
    if not isinstance(finding, Finding):
        raise PluginError(f"The attack {name} gave a {type(finding).__name__}. `run` must return a Finding.")
    if taken := finding.figures.keys() & VERDICT_KEYS:
        raise PluginError(
            f"The attack {name} has a figure named {min(taken)!r}, as its verdict has. Rename it."
        )

    def plain(value: Any) -> Any:
        if not hasattr(value, "tolist"):
            raise PluginError(
                f"The attack {name} gave a {type(value).__name__}. Give numbers, texts or lists."
            )
        return value.tolist()

    words = {"verdict": finding.verdict.rstrip("."), "evidence": finding.evidence}
    figures = {**finding.figures, **words, "leaked": finding.leaked, "refuted": finding.refuted}
    return json.loads(json.dumps(figures, default=plain), parse_constant=lambda _: None)
