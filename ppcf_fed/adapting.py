"""`ppcf adapt`: a hospital fits a release to its own patients, on its own machine."""

from collections.abc import Mapping
from pathlib import Path
from textwrap import fill
from typing import Any

from ppcf_fed.data.readers.ids import Identity
from ppcf_fed.data.readers.named import Export
from ppcf_fed.data.readers.patients import read_patients
from ppcf_fed.data.schema import Schema
from ppcf_fed.data.visits import Visits
from ppcf_fed.errors import InputError
from ppcf_fed.evaluation.adapting import FEWEST_PATIENTS, adapted, can_adapt
from ppcf_fed.evaluation.scores import Figures
from ppcf_fed.provider import Explainer, Patients, Provider, load
from ppcf_fed.release.summary import promise
from ppcf_fed.simulation.scenario.loading import own_table


class Adapted(Provider):
    """An adapted release, ready to use, with the `figures` of what adapting gained."""

    figures: Figures

    def __str__(self) -> str:
        rows = [("AUC", "auc", ".3f"), ("Log loss", "log_loss", ".3f"), ("Mean risk", "mean_risk", ".1%")]
        sides = self.figures["released"], self.figures["adapted"]
        table = [
            f"{label:<12}"
            + "".join(f"{'n/a' if s[key] is None else format(s[key], form):>10}" for s in sides)
            for label, key, form in rows
        ]
        seen = f"{self.figures['positive_share']:.1%} of your {self.figures['rows']:,} rows have the outcome."
        lines = [fill(promise(self.manifest), 100), f"{seen} By cross-validation on them:"]
        return "\n".join([*lines, f"{'Released':>22}{'Adapted':>10}", *table])


def adapt(
    release: Provider | str | Path,
    patients: "Patients | Mapping[str, Any]",
    *,
    patient_id: str | None = None,
    encoding: str = "utf-8",
) -> Adapted:
    """Fit the release's risk to your own patients. Nothing is sent, and the result is NOT PRIVATE.

    Args:
        release: What `fit` or `load` returned, or a release's folder.
        patients: A table with their outcomes, `{"file": table, "columns": mapping}`, or the folder that
            `ppcf hospital init` made, whose own settings then apply.
        patient_id: The column that tells patients apart, if one may have several rows.
        encoding: Of a text file.

    Example:
        ours = ppcf_fed.adapt(release, north)
        ours.predict(patients)
    """
    provider = load(release) if isinstance(release, str | Path) else release
    if not isinstance(provider, Provider) or isinstance(provider, Explainer):
        raise InputError(
            "release: give what `ppcf_fed.fit` or `ppcf_fed.load` returned, or a release's folder."
        )
    task = provider.task
    # No budget is spent here, so it does not matter by which id the draft counted.
    visits = _read(patients, task.schema.model_copy(update={"draft": None}), patient_id, encoding)
    if not can_adapt(task, visits):
        raise InputError(
            f"patients: adapting needs {FEWEST_PATIENTS} or more whose outcome is known. Add some."
        )
    new, figures = adapted(provider.release, visits)
    result = Adapted(new, provider.policy)
    result.figures = figures
    return result


def _read(patients: Any, schema: Schema, patient_id: str | None, encoding: str) -> Visits:
    table = own_table(patients, "patients")
    if isinstance(table, Path) and table.is_dir():
        from ppcf_fed.deployment.hospital import own_patients  # it imports Flower

        if patient_id or encoding != "utf-8":
            raise InputError(
                f"{table}: its hospital.yaml says who a patient is, and the encoding. Give neither."
            )
        return own_patients(table, schema)
    identity = Identity(patient_id=patient_id, each_row_is_a_patient=not patient_id)
    export = table if isinstance(table, Export) else Export(table, {})
    return read_patients(export, schema, identity, encoding).visits
