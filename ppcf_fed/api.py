"""Training and evaluating from Python, on tables in memory."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from ppcf_fed import progress as progress_bars
from ppcf_fed.data.readers.ids import Identity
from ppcf_fed.data.readers.named import as_table, is_frame
from ppcf_fed.data.readers.patients import read_patients
from ppcf_fed.data.readers.tables import locate
from ppcf_fed.data.schema import Codes, Schema
from ppcf_fed.data.visits import Visits
from ppcf_fed.errors import InputError
from ppcf_fed.evaluation.metrics import Figures, header, release_figures
from ppcf_fed.plugins import registry
from ppcf_fed.provider import Provider
from ppcf_fed.release import procedure
from ppcf_fed.release.model import Release
from ppcf_fed.settings import ClassifierOptions
from ppcf_fed.simulation import comparison
from ppcf_fed.simulation.cohort import read_hospitals, read_tables, split_tables
from ppcf_fed.simulation.parties import federate, groups, hosted
from ppcf_fed.simulation.scenario.loading import named_file, own_table, read_source
from ppcf_fed.simulation.scenario.model import Setup

if TYPE_CHECKING:
    import pandas as pd

Table: TypeAlias = "pd.DataFrame | str | Path"
Tables: TypeAlias = "Mapping[str, Table | Mapping[str, Any]] | Sequence[Table | Mapping[str, Any]] | Table"


def fit(
    hospitals: Tables,
    schema: Mapping[str, Any] | str | Path | Schema,
    epsilon: float | None = None,
    delta: float | None = None,
    settings: Mapping[str, Any] | None = None,
    *,
    synthesizer: Any = None,
    classifier: Any = None,
    progress: bool = False,
) -> Provider:
    """Train a private generator and classifier on all of the hospitals' rows. No file is written.

    Args:
        hospitals: Each hospital's table, by its name or in a list. One table by itself is one hospital,
            unless `hospitals.count` or `hospitals.split` in `settings` deals it out. A table in a hospital's
            own headings, codes or units is given as `{"file": table, "columns": mapping}`.
        schema: The tables' public facts: a mapping, or the path of a YAML file.
        epsilon: The budget for everything that leaves a hospital. By default 1.
        delta: By default 1e-6.
        settings: A scenario's dotted keys for its tables and training, such as `data.patient_id`.
        synthesizer: A built-in's or a plug-in's name, or your own class or instance.
        classifier: Likewise, or a function of `(inputs, outputs)` that builds your own PyTorch network.
        progress: Whether to show a bar on standard error.

    Returns:
        The release, as `load` gives it.

    Example:
        release = ppcf_fed.fit({"north": north, "south": south}, "columns.yaml", epsilon=1)
        release.save("runs/study/release")
    """
    tables = _by_name(hospitals)
    with ExitStack() as stack:
        arguments = {
            "privacy.epsilon": epsilon,
            "privacy.delta": delta,
            "synthesizer.kind": _named("synthesizers", synthesizer, stack),
            "classifier.kind": _named("classifiers", classifier, stack),
        }
        setup = _setup(tables, schema, arguments, settings or {})
        rows = _read(setup, tables)
        stack.enter_context(progress_bars.shown(progress))
        release = federate(setup, groups(setup, rows)[0], stack.enter_context(hosted(setup))).release
    frame = next(filter(is_frame, tables.values()), None)
    given = {"synthesizers": synthesizer, "classifiers": classifier}
    own = {kind: plugin for kind, plugin in given.items() if not isinstance(plugin, str | None)}
    return Provider(replace(release, dtypes=_dtypes(frame, setup.data.table_schema), plugins=own))


def evaluate(
    release: Provider,
    train: Tables,
    test: Tables,
    *,
    without_noise: bool = True,
    retrained: Provider | None = None,
    patient_id: str | None = None,
    encoding: str = "utf-8",
) -> Figures:
    """Measure a release on real rows. The figures are those of metrics.json, and are not private.

    Args:
        release: What `fit` or `load` returned, or an `Explainer`.
        train: The rows that it was trained on: one table, or the hospitals' tables.
        test: Other patients' rows.
        without_noise: Whether to train once more with no noise, to show what privacy costs.
        retrained: Another `fit` to the same rows, to count the answers that last. Never publish both.
        patient_id: The column of `test` that tells patients apart, if they have several rows.
        encoding: Of any text file.

    Example:
        ppcf_fed.evaluate(release, train, test)["classifier"]["auc"]
    """
    if not isinstance(release, Provider):
        raise InputError("release: give what `ppcf_fed.fit` or `ppcf_fed.load` returned.")
    schema = release.manifest.table_schema
    trained_on = _pooled(train, "train", schema, encoding).codes
    others = _pooled(test, "test", schema, encoding, patient_id)
    baseline = _without_noise(release.release, trained_on) if without_noise and schema.target else None
    again = (lambda: retrained.release) if retrained else None
    return header(trained_on, others.codes, others.patients) | release_figures(
        release, trained_on, others.codes, baseline, retrained=again, patients=others.patients
    )


def _without_noise(release: Release, rows: Codes) -> Release:
    with procedure.section(release, "classifiers") as keys:
        options = ClassifierOptions.model_validate(keys)
        # Two of the user's instances may share a name, so neither is remembered.
        train = comparison.train_without_noise if release.plugins else comparison.without_noise
        return train(release.manifest.table_schema, options, rows)


def _by_name(tables: Any, alone: str = "hospital-1") -> dict[str, Any]:
    if isinstance(tables, Mapping):
        return {str(name): table for name, table in tables.items()}
    if isinstance(tables, list | tuple):
        return {f"hospital-{number}": table for number, table in enumerate(tables, 1)}
    return {alone: tables}


def _named(kind: registry.Kind, plugin: Any, stack: ExitStack) -> str | None:
    if plugin is None or isinstance(plugin, str):
        return plugin
    networks = kind == "classifiers"
    if not callable(getattr(plugin, "fit", None)) and not (networks and registry.is_network(plugin)):
        other = " For a network, give `lambda inputs, outputs: torch.nn.Sequential(...)`." * networks
        raise InputError(f"{kind[:-1]}: give a name, or a class with a `fit` as in docs/plugins.md.{other}")
    return stack.enter_context(registry.lent(kind, plugin))


def _setup(
    tables: dict[str, Any], schema: Any, arguments: dict[str, Any], settings: Mapping[str, Any]
) -> Setup:
    sources = [
        named_file(table, name) if isinstance(table, Mapping) else as_table(table, name)
        for name, table in tables.items()
    ]
    if not sources:
        raise InputError("hospitals: give at least one table.")
    schema = schema.model_dump(exclude_unset=True) if isinstance(schema, Schema) else schema
    document, sweep = read_source({"data": {"schema": schema}}, settings.items())
    document.source = "fit"
    if sweep or document.get(("runtime",)) == "flower":
        raise InputError("settings: a sweep and `runtime: flower` write files. Use `ppcf_fed.run` for them.")
    dealt = len(sources) == 1 and any(document.get(("hospitals", key)) for key in ("count", "split"))
    arguments |= {"data.train": sources[0]} if dealt else {"hospitals.files": sources}
    for key, value in arguments.items():
        section, name = key.split(".")
        if value is not None and document.get((section, name)) is not None:
            raise InputError(f"settings: {key} is also given by an argument. Remove one.")
        if value is not None:
            document.graft((section, name), type(document)("fit", value))
    return document.validate(Setup)


def _read(setup: Setup, tables: dict[str, Any]) -> dict[str, Visits]:
    if setup.data.test:
        raise InputError("settings: `fit` tests nothing. Give the test table to `ppcf_fed.evaluate`.")
    if setup.hospitals.files:
        exports = dict(zip(tables, setup.hospitals.exports, strict=True))
        return read_hospitals(exports, setup.data, setup.hospitals.ids, setup.privacy.hospitals_per_patient)
    read = read_tables(setup)
    return split_tables(setup, replace(read, test=read.train.take(np.empty(0, np.int64)))).hospitals


def _dtypes(frame: "pd.DataFrame | None", schema: Schema) -> dict[str, Any]:
    if frame is None:
        return {}
    positions, _ = locate(list(map(str, frame.columns)), schema.names, "")
    return {name: _emptied(frame.dtypes.iloc[position]) for name, position in positions.items()}


def _emptied(dtype: Any) -> Any:
    """A categorical type lists the real rows' values, which a pickled release would carry along."""
    import pandas as pd

    return pd.CategoricalDtype(dtype.categories.take([])) if isinstance(dtype, pd.CategoricalDtype) else dtype


def _pooled(
    tables: Tables, name: str, schema: Schema, encoding: str, patient_id: str | None = None
) -> Visits:
    """Nothing measured here is released, so every row counts, whoever it belongs to."""
    everyone = Identity(patient_id=patient_id, each_row_is_a_patient=not patient_id, id_case="matters")
    schema = schema.model_copy(update={"draft": None})
    sources = [own_table(table, key) for key, table in _by_name(tables, name).items()]
    parts = [read_patients(source, schema, everyone, encoding).visits for source in sources]
    if not sum(map(len, parts)):
        raise InputError(f"{name}: it has no rows. Give some.")
    return Visits.joined(parts)
