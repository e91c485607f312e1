"""Who a patient is: what the user says, and the signs in a table that they have yet to say it.

The promise is for one patient only if all of that patient's rows are known as theirs. A doubt is therefore
put to the user. It is never settled from the rows, since one patient would then change how all are read.
"""

import re
from collections.abc import Sequence
from typing import Literal

import numpy as np

from ppcf_fed.data.readers.cells import Identifier, fold, parse_cells
from ppcf_fed.data.readers.dates import readings
from ppcf_fed.data.readers.sheet import Cells, loosely
from ppcf_fed.data.schema import Name
from ppcf_fed.data.visits import MAX_VISITS
from ppcf_fed.errors import InputError
from ppcf_fed.frozen import Floats, Frozen, added

FEWEST_IDS = 500  # more than any measurement has distinct values, if they look like ids

NUMBER = r"(id|identifier|no|nr|nbr|num|number|nummer|code|key|ref|uuid|guid|hash|#)"
_PATIENT = r"(patient(en)?|pa[cz]iente|pat|pt|pid)"
_SUBJECT = r"(subject|subj|person|participant|member|individual|enrollee|enrol|beneficiary|bene)"
PERSON = rf"({_PATIENT}|{_SUBJECT}|client|customer|user|study)"
_VISIT = r"(encounter|visit|admission|hadm|stay|sample|scan|row)"  # of which a patient may have several
PLACE = r"hospital|site|clinic|cent(er|re)|facility|ward|provider|doctor|physician|type|source"
_REGISTER = r"(mrn|ssn|nhs|e?mpi|medical record|social security)"
_SURE_IDS = [
    rf"(.* )?({_PATIENT} ?{NUMBER}|(id|no|nr) {_PATIENT}|{_REGISTER}( ?{NUMBER})?)",
    rf"(.* )?({_SUBJECT} ?{NUMBER}|id {_SUBJECT})|seqn|usubjid|uniquepid",
]
# From the surest sign of a patient's own id to the weakest. A study may number scans, and a user be a nurse.
IDS = [
    *_SURE_IDS,
    r"patient|subject|participant|pid|eid",
    rf"(.* )?{PERSON} ?{NUMBER}",
    r"id|identifier|uuid|guid|uid",
    rf"(record|case|chart) ?{NUMBER}",
]
VISIT_NUMBER = rf"{_VISIT} ?{NUMBER}|unnamed: \d+|index level \d+|row ?names?"
ROW_NUMBER = rf"index|row|#|no|nr|seq|serial( {NUMBER})?"  # in the first column
# Columns that are as varied as ids are.
CLINICAL_CODE = r"\b(icd|diag|dx\d*\b|procedure|cpt|snomed)"
PERSONAL = (
    rf"({PERSON} )?((first|last|full|given|family|middle|maiden|sur|fore|nick) ?)?names?|{PERSON} ?name"
    rf"|(.* )?(address|street|e ?mail|(tele)?phone|mobile|post ?code|postal code|zip ?code|zip)( {NUMBER})?"
    r"|(.* )?(notes?|comments?|remarks?|free text)"
)
_CODE = re.compile(r"\d{5,}(\.0|\.\d+e\+\d+)?|(?=.*[a-z])(?=.*\d)[\w-]{3,}")
_CUT_BY_EXCEL = re.compile(r"\d[.,]\d{1,5}E\+(1[1-9]|[2-9]\d)")


class Identity(Frozen):
    """What the user says of who a patient is."""

    patient_id: Name | None = None
    """The column that tells patients apart. The promise is then for all of a patient's rows together."""
    visits: Literal["all", "first", "last"] = added("all")
    """Which of a patient's rows are used, by their order in the table."""
    each_row_is_a_patient: bool = added(False)
    """Says that no patient has two rows, although a column that looks like an id repeats."""
    id_case: Literal["matters", "ignored"] | None = added(None)
    """Whether `a17` and `A17` are two patients or one. It is asked for only if the table has such ids."""

    @property
    def unit(self) -> Literal["patient", "row"]:
        """What the promise is for."""
        return "patient" if self.patient_id else "row"

    @property
    def all_visits(self) -> bool:
        """Whether a patient may keep several rows."""
        return bool(self.patient_id) and self.visits == "all"

    @property
    def kept_visits(self) -> str:
        """In words, those that a patient keeps."""
        return f"{MAX_VISITS} visits" if self.visits == "all" else f"{self.visits} visit"

    @property
    def is_said(self) -> bool:
        """Whether the user has said who a patient is."""
        return bool(self.patient_id) or self.each_row_is_a_patient


def words(heading: str) -> str:
    """`PatientID` and `patient_id` as "patient id"."""
    return loosely(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading)).strip()


def named_ids(headings: Sequence[str]) -> list[str]:
    """The headings that name a patient's id, the surest first."""
    found = [heading for pattern in IDS for heading in headings if re.fullmatch(pattern, words(heading))]
    first = words(headings[0]) if headings else ""
    if not found and first.endswith(" id") and not re.search(f"{PLACE}|{_VISIT}", first):
        return [headings[0]]
    return list(dict.fromkeys(found))


def is_sure_id(heading: str) -> bool:
    """Whether it can be nothing but a patient's id, as `subject` could."""
    return any(re.fullmatch(pattern, words(heading)) for pattern in _SURE_IDS)


def hospital_column(headings: Sequence[str]) -> str | None:
    """The column that says which hospital a row is from."""
    pattern = rf"(study )?(hospital|hosp|site|clinic|cent(er|re)|facility)( ?({NUMBER}|name))?"
    return next((heading for heading in headings if re.fullmatch(pattern, words(heading))), None)


def maybe_id(headings: Sequence[str]) -> str | None:
    """The first column after any numbers of rows or visits, unless it plainly holds something else."""
    for heading in headings:
        if not re.fullmatch(f"{VISIT_NUMBER}|{ROW_NUMBER}|", text := words(heading)):
            return None if re.fullmatch(PERSONAL, text) or re.search(CLINICAL_CODE, text) else heading
    return None


def distinct_codes(cells: Cells) -> int:
    """How many different ids the cells hold, of those that look like one. One patient adds at most one."""
    codes = [text for text in map(fold, cells.texts) if _CODE.fullmatch(text) and not readings(text)]
    return len(np.unique(parse_cells(codes, Identifier(), decimal_comma=False)[0]))


def look_like_ids(cells: Cells) -> bool:
    """Whether a column that no heading marks as an id holds so many codes that it may be one."""
    return distinct_codes(cells) > min(FEWEST_IDS, max(50, len(cells.which) / 3))


def read_ids(cells: Cells, *, case_matters: bool = False) -> Floats:
    """A number for each row's id, and NaN for a blank."""
    column = Identifier(missing=True, case_matters=case_matters)
    return parse_cells(cells.texts, column, decimal_comma=False)[0][cells.which]


def most_rows(ids: Floats) -> int:
    """The most rows that one id has."""
    return int(np.unique(ids[~np.isnan(ids)], return_counts=True)[1].max(initial=0))


def restart_at_each(ids: Floats, hospitals: Floats) -> bool:
    """Whether many ids repeat, but none within a hospital, as where each numbers its patients from 1."""
    pairs = np.c_[ids, hospitals][~np.isnan(ids)]
    return len(np.unique(pairs[:, 0])) < 0.9 * len(pairs) and len(np.unique(pairs, axis=0)) == len(pairs)


def require_plain_ids(cells: Cells, id_case: str | None, place: str, remedy: str) -> None:
    """Refuse ids that may be one patient's or several patients'. `remedy` says how to give `id_case`."""
    spellings: dict[str, str] = {}
    for text in cells.texts:
        if text.isdecimal():
            continue
        if _CUT_BY_EXCEL.fullmatch(text):
            raise InputError(
                f"{place}: {text!r} has lost its last digits, as a spreadsheet does to long numbers. "
                "Export the ids again, as text."
            )
        other = spellings.setdefault(fold(text), text)
        if other != text and id_case is None:
            both = read_ids(Cells([other, text], np.arange(2)), case_matters=True)
            if both[0] != both[1] and not np.isnan(both).any():
                raise InputError(f"{place}: {other[:60]!r} and {text[:60]!r} differ only by case. {remedy}")
