"""What a column's heading tells. Headings are public, so this costs nothing."""

import re
from collections.abc import Sequence

from ppcf_fed.data.readers.sheet import loosely

_NUMBER = r"(id|identifier|no|nr|nbr|num|number|code|key|ref|uuid|hash|#)"
_PERSON = r"(patient|pat|pt|pid|subject|subj|person|participant|member|individual|client|customer|user|study)"
_VISIT = r"(encounter|visit|admission|stay|sample|row)"  # of which a patient may have several
_PLACE = r"hospital|site|clinic|cent(er|re)|facility|ward|provider|doctor|physician|type|source"
# From the surest sign of a patient's own id to the weakest.
_IDS = [
    rf"(.* )?({_PERSON} ?{_NUMBER}|(mrn|ssn|nhs|medical record|social security)( ?{_NUMBER})?)",
    r"patient|subject|participant|pid|seqn|usubjid|eid|ptid",
    r"id|identifier|uuid|guid|uid",
    rf"(record|case|chart) ?{_NUMBER}",
]
_PERSONAL = (
    rf"({_PERSON} )?((first|last|full|given|family|middle|maiden|sur|fore|nick) ?)?names?|{_PERSON} ?name"
    rf"|(.* )?(address|street|e ?mail|(tele)?phone|mobile|post ?code|postal code|zip ?code|zip)( {_NUMBER})?"
    r"|(.* )?(notes?|comments?|remarks?|free text)"
)
_NOT_A_PATIENTS = rf"{_VISIT} ?{_NUMBER}|unnamed: \d+|index level \d+|row ?names?"
_ROW_NUMBER = rf"index|row|#|no|nr|seq|serial( {_NUMBER})?"  # in the first column
_CLINICAL_CODE = r"\b(icd|diag|dx\d*\b|procedure|cpt|snomed)"  # as varied as ids are
_FIXED = (
    r"\b(ages?|sex|gender|male|female|race|ethnic\w*|birth\w*|born|dob|height|marital|married|country|native"
    r"|nationality|family|pedigree|gene\w*|history|hx|previous|prior|prev\w*|ever|pregnanc\w*|parity|children"
    r"|menopaus\w*|year|site|hospital|disease|blood (type|group))\b"
)


def _words(heading: str) -> str:
    return loosely(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading)).strip()


def patient_id(headings: Sequence[str]) -> str | None:
    for pattern in _IDS:
        for heading in headings:
            if re.fullmatch(pattern, _words(heading)):
                return heading
    first = _words(headings[0]) if headings else ""
    return headings[0] if first.endswith(" id") and not re.search(f"{_PLACE}|{_VISIT}", first) else None


def maybe_id(headings: Sequence[str]) -> str | None:
    """The first column after any numbers of rows or visits, unless it plainly holds something else."""
    numbering = f"{_NOT_A_PATIENTS}|{_ROW_NUMBER}"
    first = next((heading for heading in headings if not re.fullmatch(numbering, _words(heading))), None)
    return None if not first or unusable(first) or re.search(_CLINICAL_CODE, _words(first)) else first


def unusable(heading: str, *, first: bool = False) -> str | None:
    """Why a column is left out without a look at its cells."""
    words = _words(heading)
    if re.fullmatch(_PERSONAL, words):
        return "names, addresses or free text"
    if re.fullmatch("|".join([*_IDS, _NOT_A_PATIENTS, *[_ROW_NUMBER] * first]), words):
        return "an identifier"
    return None


def is_code(heading: str) -> bool:
    """Whether its numbers name things, and measure nothing."""
    return bool(re.search(r"\b(id|code|icd\d*)$", _words(heading)))


def is_fixed(heading: str) -> bool:
    return is_code(heading) or bool(re.search(f"{_FIXED}|{_CLINICAL_CODE}", _words(heading)))
