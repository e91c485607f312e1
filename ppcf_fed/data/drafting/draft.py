"""`ppcf init`: a scenario for a new table, whose schema is found privately and records what that cost."""

import logging
import math
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ppcf_fed.data.documents import Document
from ppcf_fed.data.drafting import facts, headings
from ppcf_fed.data.drafting.survey import Survey
from ppcf_fed.data.drafting.text import Draft, scenario_text
from ppcf_fed.data.readers.cells import any_number
from ppcf_fed.data.readers.sheet import Sheet, loosely
from ppcf_fed.data.readers.tables import locate, open_sheet
from ppcf_fed.data.schema import MAX_CATEGORIES_IN_ALL, MAX_COLUMNS, MAX_OUTCOMES, DraftCost, Name
from ppcf_fed.errors import InputError
from ppcf_fed.privacy.ledger import Limit
from ppcf_fed.settings import Privacy, Section

# Shares of a run's budget: to count the patients, and the least and the most for the rest of the draft.
COUNT, LEAST, MOST = 0.003, 0.02, 0.24
TARGET, KINDS, VALUES = 0.12, 0.18, 0.7  # shares of that rest
DELTA_SHARE = 0.05
NOISE_AIMED_AT = 0.0015  # in a count, as a share of the patients: categories of 1% are then found
FEWEST_IDS = 500  # more than any measurement has distinct values, if they look like ids


class _Options(Section):
    privacy: Privacy
    positive: Name | None


class _Layout(NamedTuple):
    """What the header alone settles."""

    names: list[str]
    target: str
    patient_id: str | None
    maybe_id: str | None  # whose cells will tell
    usable: list[str]
    left_out: dict[str, str]


def init(
    table: str | Path,
    target: str,
    out: str | Path | None = None,
    *,
    positive: str | None = None,
    patient_id: str | None = None,
    columns: Sequence[str] | None = None,
    epsilon: float = 1.0,
    delta: float = 1e-6,
    encoding: str = "utf-8",
) -> str:
    """Draft a scenario for runs at (ε, δ), write it to `out` if that is given, and return its text."""
    table, out = Path(table), None if out is None else Path(out)
    given = {"privacy": {"epsilon": epsilon, "delta": delta}, "positive": positive}
    options = Document("options", given).validate(_Options)
    if out and os.path.lexists(out):
        raise InputError(f"{out}: exists already. Edit it, or name another file: each draft spends anew.")
    sheet = open_sheet(table, [target], encoding, published=True)
    draft = _draft(sheet, _layout(sheet, target, patient_id, columns), options)
    if patient_id is None and not draft.patient_id:
        logging.getLogger(__name__).warning(
            "Found no patient id, so the promise is for each row. If a patient can have several rows, "
            "discard this draft and give --patient-id COLUMN."
        )
    text = scenario_text(draft, _path_from(out, table), encoding, options.privacy)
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


def _layout(sheet: Sheet, target: str, patient_id: str | None, chosen: Sequence[str] | None) -> _Layout:
    names = [" ".join(name.split()) for name in sheet.names]
    if 4 * sum(not math.isnan(any_number(name)) for name in names) > len(names):
        raise InputError(
            f"{sheet.header_place}: looks like a patient's row, which the draft would publish as its "
            "columns' names. Give the table a header of words."
        )
    asked = dict.fromkeys(filter(None, [target, patient_id, *(chosen or ())]))
    positions, faults = locate(sheet.names, asked, sheet.header_place)
    if faults:
        raise InputError(*faults)
    target = names[positions[target]]
    others, maybe_id = [name for name in names if name and name != target], None
    if patient_id:
        patient_id = names[positions[patient_id]]
    elif patient_id is None:
        named = list(filter(_can_be_a_name, others))
        patient_id = headings.patient_id(named)
        maybe_id = None if patient_id else headings.maybe_id(named)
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
    return _Layout(names, target, patient_id, maybe_id, usable, left_out)


def _can_be_a_name(heading: str) -> bool:
    return 0 < len(heading) <= 200 and heading.isprintable() and heading != "<<"  # which merges, in YAML


def _draft(sheet: Sheet, layout: _Layout, options: _Options) -> Draft:
    names, target, patient_id, maybe_id, usable, left_out = layout
    read = {name: names.index(name) for name in filter(None, [target, patient_id, maybe_id, *usable])}
    body = sheet.read(sorted(read.values()), [read[target]])
    if body.faults:
        raise InputError(*body.faults)
    limit = Limit(epsilon=options.privacy.epsilon, delta=options.privacy.delta)
    whole, delta = limit.capacity, float(f"{DELTA_SHARE * limit.delta:.3g}")
    cells = {name: body.cells[at] for name, at in read.items()}
    survey = Survey(cells, "," if sheet.separator == ";" else ".", delta)

    # Nothing is counted by the row until it is known who the patients are.
    if maybe_id:
        codes = survey.distinct_codes(maybe_id, COUNT * whole)
        if codes.counts[0] > FEWEST_IDS + facts.CLEAR * codes.sigma:
            patient_id, usable = maybe_id, [name for name in usable if name != maybe_id]
    if patient_id:
        survey.keep_one_row_each(patient_id)
    patients = max(1.0, survey.patients(COUNT * whole))
    needed = len(usable) / VALUES / (NOISE_AIMED_AT * patients) ** 2
    budget = min(max(needed, LEAST * whole), MOST * whole)

    outcomes = facts.common_texts(survey.values(target, TARGET * budget), MAX_OUTCOMES - 1)
    remedy = "raise --epsilon, or write the schema from public facts"
    if patient_id:
        remedy += f". If {patient_id!r} does not tell patients apart, give another --patient-id, or ''"
    if sum(outcomes.values()) < patients / 3:
        raise InputError(
            f"{sheet.source}, column {target!r}: too few patients share an outcome to find it privately. "
            f"Choose a target with a few categories, {remedy}."
        )
    found, refused = _columns(survey, usable, patients, budget)
    if not found:
        raise InputError(
            f"{sheet.source}: too few patients to find any column privately. "
            f"Choose fewer with --columns A,B,C, {remedy}."
        )
    doubt = math.sqrt(1 / (COUNT * whole) + len(outcomes) / (TARGET * budget))
    complete = patients - sum(outcomes.values()) < 2 * facts.FAINT * doubt
    found[target], positive = facts.outcome(outcomes, options.positive, complete=complete)
    noise = math.floor(survey.cost**-0.5 * 1000) / 1000  # down, so that it never says less than was spent
    cost = DraftCost(noise_multiplier=noise, delta=delta, patient_id=patient_id or None, id=survey.draw_id())
    share = 1 - limit.model_copy(update={"draft": cost}).capacity / whole
    in_order = {name: found[name] for name in names if name in found}
    return Draft(target, positive, patient_id, in_order, left_out | refused, cost, share)


def _columns(
    survey: Survey, names: list[str], patients: float, budget: float
) -> tuple[dict[str, facts.Keys], dict[str, str]]:
    found, left_out, each = {}, {}, budget / max(1, len(names))
    most = min(200, (MAX_CATEGORIES_IN_ALL - MAX_OUTCOMES) // max(1, len(names)) - 12)
    for name in names:
        kinds = survey.kinds(name, KINDS * each)
        try:
            shape = facts.Shape() if headings.is_code(name) else facts.shape(kinds)
            values = survey.values(name, VALUES * each, shape.edges, dates=shape.dates)
            found[name] = facts.column(shape, kinds, values, patients, most)
        except facts.LeftOutError as reason:
            left_out[name] = str(reason)
        else:
            fixed = headings.is_fixed(name) and not shape.dates
            found[name] |= {"mutable": False} if fixed else facts.advice(found[name])
    return found, left_out
