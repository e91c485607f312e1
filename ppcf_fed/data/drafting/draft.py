"""`ppcf init`: a scenario for a new table, whose schema is found privately and records what that cost."""

import logging
import math
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from ppcf_fed.data.documents import Document
from ppcf_fed.data.drafting import clinical, derived, facts, headings, outcome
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
RETURNING = 0.001  # to count those with several visits
TARGET = 0.12  # the share of that rest
RESERVE = 0.4  # on top of that rest, for the further questions of the columns that need them
DELTA_SHARE = 0.05
NOISE_AIMED_AT = 0.0015  # in a count, as a share of the patients: categories of 1% are then found
_WHICH_CASE = "Say whether they are one patient, with --id-case ignored, or two, with --id-case matters."
_NO_HEADER = (
    "looks like a patient's row, which the draft would publish as its columns' names. "
    "Give the table a header of words."
)


class _Options(Section, ids.Identity):
    privacy: Privacy
    positive: Name | None
    wanted: Name | list[Name | None] | None
    horizon: Annotated[float, Field(gt=0, lt=1e12)] | None
    mutable: dict[Name, Literal["up", "down"] | None]


class _Layout(NamedTuple):
    """What the header alone settles."""

    names: list[str]
    target: str | None
    time: str | None
    patient_id: str | None
    maybe_id: str | None  # whose cells will tell
    other_ids: list[str]  # that must not repeat, since nobody said who a patient is
    hospital: str | None  # the column at each value of which the ids may start anew
    usable: list[str]
    left_out: dict[str, str]
    opened: Mapping[str, str | None]  # by the user, each with its direction


def init(
    table: "str | Path | pd.DataFrame",
    target: str | None = None,
    out: str | Path | None = None,
    *,
    positive: str | None = None,
    wanted: str | Sequence[str | float | None] | None = None,
    time: str | None = None,
    horizon: float | None = None,
    patient_id: str | None = None,
    each_row_is_a_patient: bool = False,
    id_case: str | None = None,
    visits: str = "all",
    columns: Sequence[str] | None = None,
    mutable: Sequence[str] | Mapping[str, str | None] = (),
    epsilon: float = 1.0,
    delta: float = 1e-6,
    encoding: str = "utf-8",
) -> str:
    """Draft a scenario for runs at (ε, δ), write it to `out` if that is given, and return its text.

    `wanted` is a class, a list of classes, or a number's lowest and highest. With `time` and `horizon`, the
    target is an event. With no target, the runs give synthetic rows only.
    `mutable` opens columns for advice, each with its only direction, "up" or "down", if it is a mapping.
    """
    source, out = as_table(table, "table"), None if out is None else Path(out)
    given: dict[str, Any] = {
        "privacy": {"epsilon": epsilon, "delta": delta},
        "positive": positive,
        "wanted": wanted,
        "horizon": horizon,
        "patient_id": patient_id or None,
        "each_row_is_a_patient": each_row_is_a_patient or patient_id == "",
        "id_case": id_case,
        "visits": visits,
        "mutable": dict(mutable) if isinstance(mutable, Mapping) else dict.fromkeys(mutable),
    }
    options = Document("options", given).validate(_Options)
    if out and os.path.lexists(out):
        raise InputError(f"{out}: exists already. Edit it, or name another file: each draft spends anew.")
    if (time is None) != (horizon is None) or (time and wanted):
        raise InputError("--time: it needs --horizon, and that needs it. Give both, and no --wanted.")
    if not target and (positive or wanted or time):
        raise InputError("--target: --positive, --wanted and --time need one. Name its column.")
    sheet = open_sheet(source, [target] if target else columns or None, encoding, published=True)
    draft = _draft(
        sheet, _layout(sheet, [name for name in (target, time) if name], columns, options), options
    )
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


def _layout(sheet: Sheet, outcomes: list[str], chosen: Sequence[str] | None, options: _Options) -> _Layout:
    names = [" ".join(name.split()) for name in sheet.names]
    if 4 * sum(not math.isnan(any_number(name)) for name in names) > len(names):
        raise InputError(f"{sheet.header_place}: {_NO_HEADER}")
    asked = dict.fromkeys(filter(None, [*outcomes, options.patient_id, *(chosen or ()), *options.mutable]))
    positions, faults = locate(sheet.names, asked, sheet.header_place)
    if faults:
        raise InputError(*faults)
    outcomes = [names[positions[name]] for name in outcomes]
    others = [name for name in names if name and name not in outcomes]
    patient_id, maybe_id, other_ids = (
        options.patient_id and names[positions[options.patient_id]],
        None,
        list[str](),
    )
    if not options.is_said:
        named = list(filter(_can_be_a_name, others))
        patient_id, other_ids = headings.patient_id(named), ids.named_ids(named)[1:]
        maybe_id = None if patient_id else ids.maybe_id(named)
    for name in filter(None, [*outcomes, patient_id]):
        if not _can_be_a_name(name):
            raise InputError(f"{sheet.header_place}: {name[:60]!r} cannot be a column's name. Rename it.")
    target, time = [*outcomes, None, None][:2]
    if patient_id in outcomes or (time and time == target):
        other = "the patient's id" if patient_id in outcomes else "its time"
        twice = patient_id if patient_id in outcomes else time
        raise InputError(f"{sheet.source}: {twice!r} cannot be both the target and {other}.")
    wanted = [names[positions[name]] for name in chosen] if chosen else others
    uses, usable, left_out = Counter(map(loosely, names)), [], {}
    for name in dict.fromkeys(name for name in wanted if name not in (*outcomes, patient_id)):
        if uses[loosely(name)] > 1 or not _can_be_a_name(name):
            left_out[name] = "its heading is repeated, or cannot be a name"
        elif not chosen and (reason := headings.unusable(name, first=name == names[0])):
            left_out[name] = reason
        else:
            usable.append(name)
    if len(usable) + len(outcomes) > MAX_COLUMNS:
        raise InputError(f"{sheet.source}: over {MAX_COLUMNS} columns. Choose some with --columns A,B,C.")
    opened = {names[positions[name]]: direction for name, direction in options.mutable.items()}
    hospital = None if options.is_said else ids.hospital_column(others)
    return _Layout(names, target, time, patient_id, maybe_id, other_ids, hospital, usable, left_out, opened)


def _can_be_a_name(heading: str) -> bool:
    return 0 < len(heading) <= 200 and heading.isprintable() and heading != "<<"  # which merges, in YAML


def _draft(sheet: Sheet, layout: _Layout, options: _Options) -> Draft:
    names, target = layout.names, layout.target
    needed = [target, layout.time, layout.patient_id, layout.maybe_id, layout.hospital]
    needed += [*layout.other_ids, *layout.usable]
    read = {name: names.index(name) for name in filter(None, needed)}
    if not read:
        raise InputError(f"{sheet.source}: no column can be used. Choose some with --columns A,B,C.")
    body = sheet.read(sorted(read.values()), [read[target]] if target else [])
    if body.faults:
        raise InputError(*body.faults)
    limit = Limit(epsilon=options.privacy.epsilon, delta=options.privacy.delta)
    whole, delta = limit.capacity, float(f"{DELTA_SHARE * limit.delta:.3g}")
    cells = {name: body.cells[at] for name, at in read.items()}
    if target:  # its texts and its numbers are two lists, each with its own part of δ
        cells[f"{target} "] = cells[target]
    elif 4 * sum(name in map(str.strip, column.texts) for name, column in cells.items()) > len(cells):
        raise InputError(f"{sheet.header_place}: {_NO_HEADER}")
    survey = Survey(cells, "," if sheet.separator == ";" else ".", delta)

    # Nothing is counted by the row until it is known who the patients are.
    patient_id = _join_rows(survey, cells, layout, options, COUNT * whole, sheet.source)
    usable = [name for name in layout.usable if name != patient_id]
    patients = max(1.0, survey.patients(COUNT * whole))
    budget = min(
        max(len(usable) / VALUES_SHARE / (NOISE_AIMED_AT * patients) ** 2, LEAST * whole), MOST * whole
    )

    remedy = "raise --epsilon, or write the schema from public facts"
    if patient_id:
        remedy += (
            f". If {patient_id!r} does not tell patients apart, give another --patient-id, "
            "or --each-row-is-a-patient"
        )
    predicted = _classes(survey, layout, options, patients, budget, whole) if target else None
    number = layout.time or (None if predicted else target)
    count = max(1, len(usable) + bool(number))
    most = min(200, (MAX_CATEGORIES_IN_ALL - MAX_OUTCOMES) // count - 12)
    each = budget / count if target else budget / count / (1 - TARGET)
    interview = Interview(survey, patients, each, RESERVE * budget, most)
    if patient_id and options.visits == "all":
        interview.ask_who_returns(RETURNING * whole)
    if number:
        predicted = _with_number(interview, layout, options, predicted, sheet.source, remedy)
    predicted = predicted or outcome.DraftedOutcome()
    found, refused = _columns(interview, usable, names)
    if len(found) + len(predicted.columns) < 2 or not found:
        raise InputError(
            f"{sheet.source}: too few patients to find any column privately. "
            f"Choose fewer with --columns A,B,C, {remedy}."
        )
    columns = _with_advice(found, predicted.for_advice, layout.opened)
    if target and "wanted" not in predicted.keys:
        _add_seen_risks(interview, found, columns, target, predicted.keys["positive"])
    columns |= predicted.columns
    noise = math.floor(survey.cost**-0.5 * 1000) / 1000  # down, so that it never says less than was spent
    cost = DraftCost(
        noise_multiplier=noise,
        delta=delta,
        patient_id=patient_id,
        id_case=options.id_case,
        id=survey.draw_id(),
    )
    return Draft(
        outcome=predicted,
        identity=ids.Identity(
            patient_id=patient_id,
            each_row_is_a_patient=options.each_row_is_a_patient,
            id_case=options.id_case,
            visits=options.visits,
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
    patients: Floats = np.arange(float(len(next(iter(cells.values())).which)))
    if patient_id:
        ids.require_plain_ids(
            cells[patient_id], options.id_case, f"{source}, column {patient_id!r}", _WHICH_CASE
        )
        patients = ids.read_ids(cells[patient_id], case_matters=options.id_case == "matters")
        survey.keep_one_row_each(patients, options.visits)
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


def _classes(
    survey: Survey, layout: _Layout, options: _Options, patients: float, budget: float, whole: float
) -> outcome.DraftedOutcome | None:
    """The target's classes, unless it has too many or is said to be a number."""
    if not options.positive and outcome.wanted_range(options.wanted):
        return None
    texts = facts.common_texts(survey.values(f"{layout.target} ", TARGET * budget), MAX_OUTCOMES - 1)
    named = bool(options.positive or layout.time or isinstance(options.wanted, str))
    if sum(texts.values()) < patients / 3 or (not named and outcome.are_numbers(texts, patients)):
        return None
    doubt = math.sqrt(1 / (COUNT * whole) + len(texts) / (TARGET * budget))
    complete = patients - sum(texts.values()) < 2 * facts.FAINT * doubt
    return outcome.of_classes(str(layout.target), texts, options.positive, options.wanted, complete=complete)


def _with_number(
    interview: Interview,
    layout: _Layout,
    options: _Options,
    classes: outcome.DraftedOutcome | None,
    source: str,
    remedy: str,
) -> outcome.DraftedOutcome:
    """The outcome of a target that is a number, or whose `classes` are an event at a time."""
    name = str(layout.time if classes else layout.target)
    with suppress(facts.LeftOutError):
        column = interview.column(name) if classes or not (layout.time or options.positive) else None
        if column and "decimals" in column.keys:
            if classes and options.horizon:
                return outcome.with_time(classes, name, column, options.horizon)
            return outcome.of_number(name, column, options.wanted)
    if classes:
        raise InputError(
            f"{source}, column {name!r}: no numbers were found. Name a time as a number, {remedy}."
        )
    raise InputError(
        f"{source}, column {name!r}: too few patients share an outcome to find it privately. "
        f"Choose a target that is a number or has a few categories, {remedy}."
    )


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
    found: dict[str, Drafted], target: clinical.Outcome, opened: Mapping[str, str | None]
) -> dict[str, facts.Keys]:
    columns, drafted = {}, {name: column.keys for name, column in found.items()}
    for name, keys in drafted.items():
        advice = clinical.advice(name, keys, found[name].median, target, drafted)
        # A known direction stands unless the user gives one. Nobody can change a date.
        if name in opened and "date" not in keys and (opened[name] or "mutable" in advice):
            advice = clinical.opened(keys, opened[name])
        columns[name] = keys | advice
    return columns
