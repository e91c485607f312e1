"""What a column's heading tells. Headings are public, so this costs nothing."""

import re
from collections.abc import Sequence

from ppcf_fed.data.readers.ids import IDS, PERSONAL, PLACE, ROW_NUMBER, VISIT_NUMBER, named_ids, words

_CLASSIFICATION = (
    r"(?!(n|no|num|number|age|year|days?|time|date) )(\w+ )?"
    r"(icd ?\d*( ?cm)?|diag|diagnosis|dx|cpt|snomed|atc|drg|opcs|procedure)( code)?( ?\d+)?"
)
_LABEL = r"\b(source|type|kind|disposition|category|status|group|class|race|ethnicity|region|site|ward|unit)$"


def patient_id(headings: Sequence[str]) -> str | None:
    """The heading that most surely names the patient."""
    return next(iter(named_ids(headings)), None)


def unusable(heading: str, *, first: bool = False) -> str | None:
    """Why a column is left out without a look at its cells."""
    text = words(heading)
    if re.fullmatch(PERSONAL, text):
        return "its heading is that of a name, an address or free text"
    if re.fullmatch("|".join([*IDS, VISIT_NUMBER, *[ROW_NUMBER] * first]), text):
        return "its heading is that of an identifier"
    return None


def is_code(heading: str) -> bool:
    """Whether its numbers name things, and measure nothing."""
    return bool(re.search(r"\b(id|code)$", words(heading)))


def may_be_code(heading: str) -> bool:
    """Whether its numbers name things, if there are only a few of them."""
    return bool(re.search(_LABEL, words(heading)))


def is_dose(heading: str) -> bool:
    """Whether it is the amount of a drug, which comes in a few strengths."""
    return bool(re.search(r"\b(dose|dosage|strength)\b", words(heading)))


def is_classification(heading: str) -> bool:
    """Whether it holds codes such as ICD's, in which a prefix names a wider class."""
    return bool(re.fullmatch(_CLASSIFICATION, words(heading)))


def is_place(heading: str) -> bool:
    """Whether it tells where, or by whom, a patient was seen."""
    return bool(re.search(PLACE, words(heading)))


def is_birth(heading: str) -> bool:
    """Whether its dates are those of birth."""
    return bool(re.search(r"birth|\b(born|dob)\b", words(heading)))


def is_later(heading: str) -> bool:
    """Whether its dates come with the outcome, so that the days until them would give it away."""
    return bool(
        re.search(r"death|died|\bdod\b|follow|last|censor|event|outcome|readmi|relapse", words(heading))
    )


def is_in_years(heading: str) -> bool:
    """Whether it is the patient's own age, in years."""
    return bool(re.fullmatch(r"(patient )?age( \(?(in )?(years?|yrs?|y)\)?)?", words(heading)))


def is_age(heading: str) -> bool:
    """Whether it is an age, which has neither a long tail nor only a few values."""
    return "age" in words(heading).split()
