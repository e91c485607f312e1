"""Attacking a release, or a model of your own, from Python."""

from collections.abc import Mapping, Sequence
from typing import Any

from ppcf_fed import progress
from ppcf_fed.errors import InputError
from ppcf_fed.evaluation.attacks.findings import Figures
from ppcf_fed.evaluation.attacks.playing import attack_metrics, require_rows
from ppcf_fed.evaluation.attacks.stage import Stage
from ppcf_fed.evaluation.reports.verdict import OWN, verdict
from ppcf_fed.provider import Provider
from ppcf_fed.release.procedure import trained_alike
from ppcf_fed.release.spending import Spending
from ppcf_fed.simulation.cohort import load_cohort
from ppcf_fed.simulation.parties import groups
from ppcf_fed.simulation.scenario import load_scenario


class Findings(dict[str, Figures]):
    """Each attack's figures by its name, as under `attacks` in metrics.json. It prints as the verdict."""

    def __init__(self, metrics: Figures) -> None:
        super().__init__(metrics["attacks"])
        self.verdict = verdict(metrics)

    def __str__(self) -> str:
        return str(self.verdict)


def attack(
    target: Provider,
    members: Any,
    outsiders: Any,
    attacks: Any = None,
    settings: Mapping[str, Any] | None = None,
) -> Findings:
    """Attack a release or an `Explainer`, under its own policy. The figures are not private.

    Args:
        target: What `fit` or `load` returned, or an `Explainer` of your own model.
        members: The table that it was trained on, as a frame or a path.
        outsiders: Other patients from the same population.
        attacks: As a scenario's `attacks`. A list may also hold instances of your own attacks.
            By default membership, and linkage if there is a target.
        settings: A scenario's dotted keys, such as `seed`. Shadow runs follow them, and else the manifest.

    Example:
        print(ppcf_fed.attack(ppcf_fed.Explainer(model, release), train, test))
    """
    if not isinstance(target, Provider):
        raise InputError("target: give what `ppcf_fed.fit` or `ppcf_fed.load` returned, or an Explainer.")
    if attacks is None:
        attacks = ["membership", "linkage"] if target.schema.target else ["membership"]
    with trained_alike(target.release) as keys:
        return _attack(target, members, outsiders, attacks, keys, dict(settings or {}))


def _attack(
    target: Provider,
    members: Any,
    outsiders: Any,
    attacks: Any,
    alike: dict[str, Any],
    settings: dict[str, Any],
) -> Findings:
    listed = attacks if isinstance(attacks, Sequence) and not isinstance(attacks, str) else [attacks]
    own = {type(each).__name__.lower(): each for each in listed if hasattr(each, "run")}
    named = [each for each in listed if not hasattr(each, "run")]
    data = {
        "schema": target.manifest.table_schema.model_dump(exclude={"draft"}, exclude_none=True),
        "train": members,
        "test": outsiders,
        "each_row_is_a_patient": "data.patient_id" not in settings,
    }
    keys = alike | {
        "data": data,
        "hospitals": {"count": len(Spending.of_release(target.release).hospitals)},
        "attacks": named,
        "explanations": target.policy.model_dump(),
    }
    scenario = load_scenario(keys, settings.items())
    outside = target.task.outside if target.schema.target else None
    if outside:
        terms = scenario.explanations.model_copy(update={"model": OWN})
        scenario = scenario.model_copy(update={"explanations": terms})
    cohort = load_cohort(scenario)
    hospitals = groups(scenario, cohort.hospitals)[0]
    require_rows(hospitals, cohort.test)
    stage = Stage(scenario, target.release, hospitals, cohort.test, outside)
    with progress.shown(enabled=False):
        return Findings(attack_metrics(stage, scenario.attacks.built() | own))
