"""Errors whose text is written for the user, and helpers for writing it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path


class InputError(ValueError):
    """Bad input. Each fault names the file, the place and the remedy."""

    def __init__(self, *faults: str) -> None:
        super().__init__("\n".join(faults))


class TrainingError(RuntimeError):
    """The input was good, but the federation could not finish."""


class PluginError(TrainingError):
    """A plug-in broke its contract."""


def suggest(word: str, known: Iterable[str]) -> str:
    """The remedy for a word that is not one of `known`: its near miss, or else the choices."""
    choices = list(known)
    folded = {choice.casefold(): choice for choice in choices}
    if near := get_close_matches(word[:100].casefold(), folded, n=1):
        return f"Did you mean {folded[near[0]]!r}?"
    more = ", ..." if len(choices) > 12 else "."
    return f"Choose from {', '.join(map(repr, choices[:12]))}{more}"


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """A full disk's error names no file, so name the one that the block writes."""
    try:
        yield
    except OSError as error:
        if error.filename is None and error.errno:
            error.filename = str(path)
        raise
