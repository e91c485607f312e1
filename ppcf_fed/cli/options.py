"""What several commands share."""

from ppcf_fed.errors import InputError


def pair(option: str, text: str, form: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise InputError(f"{option} {text}: write it as {form}.")
    return key.strip(), value
