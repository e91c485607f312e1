"""`ppcf init`: a scenario for a new table, whose schema is found privately and records what that cost."""

import logging
import math
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from ppcf_fed.data.documents import Document
from ppcf_fed.data.drafting import clinical, derived, facts, headings
from ppcf_fed.data.drafting.columns import VALUES_SHARE, Drafted, Interview
from ppcf_fed.data.drafting.survey import Survey
from ppcf_fed.data.drafting.text import Draft, scenario_text
from ppcf_fed.data.readers import ids
from ppcf_fed.data.readers.cells import any_number
from ppcf_fed.data.readers.named import as_table
from ppcf_fed.data.readers.sheet import Cells, Sheet, loosely
from ppcf_fed.data.readers.tables import locate, open_sheet
from ppcf_fed.data.schema import MAX_CATEGORIES_IN_ALL, MAX_COLUMNS, MAX_OUTCOMES, DraftCost, Name
from ppcf_fed.errors import InputError
from ppcf_fed.frozen import Floats
from ppcf_fed.privacy.ledger import Limit
from ppcf_fed.settings import Privacy, Section

if TYPE_CHECKING:
    import pandas as pd

# Shares of a run's budget: to count the patients, and the least and the most for the rest of the draft.
COUNT, LEAST, MOST = 0.003, 0.02, 0.24
TARGET = 0.12  # the share of that rest
RESERVE = 0.4  # on top of that rest, for the further questions of the columns that need them
DELTA_SHARE = 0.05
NOISE_AIMED_AT = 0.0015  # in a count, as a share of the patients: categories of 1% are then found
_WHICH_CASE = "Say whether they are one patient, with --id-case ignored, or two, with --id-case matters."


class _Options(Section, ids.Identity):
    privacy: Privacy
    positive: Name | None
    wanted: Name | None
    mutable: dict[Name, Literal["up", "down"] | None]


class _Layout(NamedTuple):
    """What the header alone settles."""

    names: list[str]
    target: str
    patient_id: str | None
    maybe_id: str | None  # whose cells will tell
    other_ids: list[str]  # that must not repeat, since nobody said who a patient is
    hospital: str | None  # the column at each value of which the ids may start anew
    usable: list[str]
    left_out: dict[str, str]
    opened: Mapping[str, str | None]  # by the user, each with its direction


def init(
    table: "str | Path | pd.DataFrame",
    target: str,
    out: str | Path | None = None,
    *,
    positive: str | None = None,
    wanted: str | None = None,
    patient_id: str | None = None,
    each_row_is_a_patient: bool = False,
    id_case: str | None = None,
    columns: Sequence[str] | None = None,
    mutable: Sequence[str] | Mapping[str, str | None] = (),
    epsilon: float = 1.0,
    delta: float = 1e-6,
    encoding: str = "utf-8",
) -> str:
    """Draft a scenario for runs at (ε, δ), write it to `out` if that is given, and return its text.

    `mutable` opens columns for advice, each with its only direction, "up" or "down", if it is a mapping.
    """
    source, out = as_table(table, "table"), None if out is None else Path(out)
    given: dict[str, Any] = {
        "privacy": {"epsilon": epsilon, "delta": delta},
        "positive": positive,
        "wanted": wanted,
        "patient_id": patient_id or None,
        "each_row_is_a_patient": each_row_is_a_patient or patient_id == "",
        "id_case": id_case,
        "mutable": dict(mutable) if isinstance(mutable, Mapping) else dict.fromkeys(mutable),
    }
    options = Document("options", given).validate(_Options)
    if out and os.path.lexists(out):
        raise InputError(f"{out}: exists already. Edit it, or name another file: each draft spends anew.")
    sheet = open_sheet(source, [target], encoding, published=True)
    draft = _draft(sheet, _layout(sheet, target, columns, options), options)
    if not draft.identity.is_said:
        logging.getLogger(__name__).warning(
            "Found no patient id, so the promise is for each row. If a patient can have several rows, "
            "discard this draft and give --patient-id COLUMN."
        )
    path = _path_from(out, source) if isinstance(source, Path) else None
    text = scenario_text(draft, path, encoding, options.privacy)
    if out:
        try:
            out.parent.mkdir(parents=True, exist_ok=True)
            with out.open("x", encoding="utf-8") as file:
                file.write(text)
        except OSError as error:
            raise InputError(f"{out}: {error.strerror}. Name another file.") from None
    return text


def _path_from(out: Path | None, table: Path) -> Path:
    """Relative if the two have a folder in common, so that they can move together."""
    table = table.parent.resolve() / table.name
    if out is None or table.parts[:2] != out.parent.resolve().parts[:2]:
        return table
    return Path(os.path.relpath(table, out.parent.resolve()))


def _layout(sheet: Sheet, target: str, chosen: Sequence[str] | None, options: _Options) -> _Layout:
    names = [" ".join(name.split()) for name in sheet.names]
    if 4 * sum(not math.isnan(any_number(name)) for name in names) > len(names):
        raise InputError(
            f"{sheet.header_place}: looks like a patient's row, which the draft would publish as its "
            "columns' names. Give the table a header of words."
        )
    asked = dict.fromkeys(filter(None, [target, options.patient_id, *(chosen or ()), *options.mutable]))
    positions, faults = locate(sheet.names, asked, sheet.header_place)
    if faults:
        raise InputError(*faults)
    target = names[positions[target]]
    others = [name for name in names if name and name != target]
    patient_id, maybe_id, other_ids = (
        options.patient_id and names[positions[options.patient_id]],
        None,
        list[str](),
    )
    if not options.is_said:
        named = list(filter(_can_be_a_name, others))
        patient_id, other_ids = headings.patient_id(named), ids.named_ids(named)[1:]
        maybe_id = None if patient_id else ids.maybe_id(named)
    for name in filter(None, [target, patient_id]):
        if not _can_be_a_name(name):
            raise InputError(f"{sheet.header_place}: {name[:60]!r} cannot be a column's name. Rename it.")
    if patient_id == target:
        raise InputError(f"{sheet.source}: {target!r} cannot be both the target and the patient's id.")
    wanted = [names[positions[name]] for name in chosen] if chosen else others
    uses, usable, left_out = Counter(map(loosely, names)), [], {}
    for name in dict.fromkeys(name for name in wanted if name not in (target, patient_id)):
        if uses[loosely(name)] > 1 or not _can_be_a_name(name):
            left_out[name] = "its heading is repeated, or cannot be a name"
        elif not chosen and (reason := headings.unusable(name, first=name == names[0])):
            left_out[name] = reason
        else:
            usable.append(name)
    if len(usable) >= MAX_COLUMNS:
        raise InputError(f"{sheet.source}: over {MAX_COLUMNS} columns. Choose some with --columns A,B,C.")
    opened = {names[positions[name]]: direction for name, direction in options.mutable.items()}
    hospital = None if options.is_said else ids.hospital_column(others)
    return _Layout(names, target, patient_id, maybe_id, other_ids, hospital, usable, left_out, opened)


def _can_be_a_name(heading: str) -> bool:
    return 0 < len(heading) <= 200 and heading.isprintable() and heading != "<<"  # which merges, in YAML


def _draft(sheet: Sheet, layout: _Layout, options: _Options) -> Draft:
    names, target = layout.names, layout.target
    needed = [target, layout.patient_id, layout.maybe_id, layout.hospital, *layout.other_ids, *layout.usable]
    read = {name: names.index(name) for name in filter(None, needed)}
    body = sheet.read(sorted(read.values()), [read[target]])
    if body.faults:
        raise InputError(*body.faults)
    limit = Limit(epsilon=options.privacy.epsilon, delta=options.privacy.delta)
    whole, delta = limit.capacity, float(f"{DELTA_SHARE * limit.delta:.3g}")
    cells = {name: body.cells[at] for name, at in read.items()}
    survey = Survey(cells, "," if sheet.separator == ";" else ".", delta)

    # Nothing is counted by the row until it is known who the patients are.
    patient_id = _join_rows(survey, cells, layout, options, COUNT * whole, sheet.source)
    usable = [name for name in layout.usable if name != patient_id]
    patients = max(1.0, survey.patients(COUNT * whole))
    budget = min(
        max(len(usable) / VALUES_SHARE / (NOISE_AIMED_AT * patients) ** 2, LEAST * whole), MOST * whole
    )

    outcomes = facts.common_texts(survey.values(target, TARGET * budget), MAX_OUTCOMES - 1)
    remedy = "raise --epsilon, or write the schema from public facts"
    if patient_id:
        remedy += (
            f". If {patient_id!r} does not tell patients apart, give another --patient-id, "
            "or --each-row-is-a-patient"
        )
    if sum(outcomes.values()) < patients / 3:
        raise InputError(
            f"{sheet.source}, column {target!r}: too few patients share an outcome to find it privately. "
            f"Choose a target with a few categories, {remedy}."
        )
    doubt = math.sqrt(1 / (COUNT * whole) + len(outcomes) / (TARGET * budget))
    complete = patients - sum(outcomes.values()) < 2 * facts.FAINT * doubt
    target_keys, positive = facts.outcome(outcomes, options.positive, complete=complete)
    wanted = _wanted(target, target_keys["categories"], positive, options)
    count = max(1, len(usable))
    most = min(200, (MAX_CATEGORIES_IN_ALL - MAX_OUTCOMES) // count - 12)
    interview = Interview(survey, patients, budget / count, RESERVE * budget, most)
    found, refused = _columns(interview, usable, names)
    if not found:
        raise InputError(
            f"{sheet.source}: too few patients to find any column privately. "
            f"Choose fewer with --columns A,B,C, {remedy}."
        )
    outcome = clinical.outcome(target, target_keys["categories"], positive, wanted)
    columns = _with_advice(found, outcome, layout.opened)
    if wanted is None:
        _add_seen_risks(interview, found, columns, target, positive)
    columns[target] = target_keys
    noise = math.floor(survey.cost**-0.5 * 1000) / 1000  # down, so that it never says less than was spent
    cost = DraftCost(noise_multiplier=noise, delta=delta, patient_id=patient_id, id=survey.draw_id())
    return Draft(
        target=target,
        positive=positive,
        wanted=wanted,
        identity=ids.Identity(
            patient_id=patient_id,
            each_row_is_a_patient=options.each_row_is_a_patient,
            id_case=options.id_case,
        ),
        columns={name: columns[name] for name in names if name in columns} | columns,
        left_out=layout.left_out | refused,
        cost=cost,
        share=1 - limit.model_copy(update={"draft": cost}).capacity / whole,
    )


def _join_rows(
    survey: Survey, cells: dict[str, Cells], layout: _Layout, options: _Options, cost: float, source: str
) -> str | None:
    """Have the survey count each patient once, and return the column that tells them apart, if any."""
    patient_id, unused = layout.patient_id, layout.other_ids
    if layout.maybe_id:
        codes = survey.distinct_codes(layout.maybe_id, cost)
        if codes.counts[0] > ids.FEWEST_IDS + facts.CLEAR * codes.sigma:
            patient_id = layout.maybe_id
        elif ids.look_like_ids(cells[layout.maybe_id]):
            unused = [layout.maybe_id]
    patients: Floats = np.arange(float(len(cells[layout.target].which)))
    if patient_id:
        ids.require_plain_ids(
            cells[patient_id], options.id_case, f"{source}, column {patient_id!r}", _WHICH_CASE
        )
        patients = ids.read_ids(cells[patient_id], case_matters=options.id_case == "matters")
        survey.keep_one_row_each(patients)
        if layout.hospital and ids.restart_at_each(patients, ids.read_ids(cells[layout.hospital])):
            raise InputError(
                f"{source}: {patient_id!r} repeats, but never within one {layout.hospital!r}. Give "
                "--each-row-is-a-patient if each hospital numbers its own patients, and otherwise "
                f"--patient-id {patient_id}."
            )
    for name in unused:
        pairs = np.c_[ids.read_ids(cells[name]), patients][~np.isnan(patients)]
        if (count := ids.most_rows(np.unique(pairs, axis=0)[:, 0])) > 1:
            choices = f"--patient-id {name}, or " + (
                f"--patient-id {patient_id}" if patient_id else "--each-row-is-a-patient"
            )
            raise InputError(
                f"{source}: the column {name!r} looks like a patient's id, and one id would count as "
                f"{count:,} patients. Say who a patient is, with {choices}."
            )
    return patient_id


def _wanted(target: str, outcomes: list[str], positive: str, options: _Options) -> str | None:
    """Whoever names the positive outcome asks for the risk of that one alone."""
    if options.wanted is None and clinical.is_good_news(target, positive):
        return positive
    return facts.wanted(outcomes, options.wanted) if options.wanted or not options.positive else None


def _columns(
    interview: Interview, names: list[str], taken: list[str]
) -> tuple[dict[str, Drafted], dict[str, str]]:
    found, left_out = {}, {}
    for name in names:
        try:
            found[name] = interview.column(name)
        except facts.LeftOutError as reason:
            left_out[name] = str(reason)
    derived.add_bmi_formula(interview, found)
    if len(found) + derived.MOST_SPANS + 1 < MAX_COLUMNS:
        derived.add_spans(interview, found, taken)
    return found, left_out


def _add_seen_risks(
    interview: Interview,
    found: dict[str, Drafted],
    columns: dict[str, facts.Keys],
    target: str,
    positive: str,
) -> None:
    """Say that the risk falls in a measure's healthy direction, where the table bears that out."""
    for name, keys in columns.items():
        unsettled = (
            "direction" in keys and "risk" not in keys and "range" in keys and clinical.is_measure(name)
        )
        if unsettled and interview.risk_rises(name, found[name], target, positive) == (
            keys["direction"] == "down"
        ):
            keys.update(clinical.risk(keys["direction"]))


def _with_advice(
    found: dict[str, Drafted], outcome: clinical.Outcome, opened: Mapping[str, str | None]
) -> dict[str, facts.Keys]:
    columns, drafted = {}, {name: column.keys for name, column in found.items()}
    for name, keys in drafted.items():
        advice = clinical.advice(name, keys, found[name].median, outcome, drafted)
        # A known direction stands unless the user gives one. Nobody can change a date.
        if name in opened and "date" not in keys and (opened[name] or "mutable" in advice):
            advice = clinical.opened(keys, opened[name])
        columns[name] = keys | advice
    return columns
