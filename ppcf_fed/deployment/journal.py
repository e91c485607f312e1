"""The replies that a coordinator has had, on disk.

The protocol is a function of its replies. So a coordinator that starts again takes the same steps, reads
the replies from here, and asks the hospitals only for those that it lacks.
"""

import json
import shutil
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from secrets import token_hex
from typing import Annotated, Literal

from pydantic import Field, RootModel

from ppcf_fed.errors import InputError
from ppcf_fed.federation.messages import VERSION
from ppcf_fed.federation.storage import Stored, restore, save, sync
from ppcf_fed.federation.transport import Packed, digest_of

JOURNAL, TERMS = "unfinished", "terms.json"

Ask = Callable[[Mapping[str, Packed], int], Iterable[tuple[str, Packed]]]
Allowance = Callable[[str, Packed], float]  # the seconds after which a hospital's reply to a request is due


class _Terms(RootModel[Annotated[list[object], Field(min_length=1)]]):
    """The version, and then the coordinator's terms."""


class _Round(Stored):
    format_version: Literal[1] = 1
    run: str
    requests: dict[str, bytes]  # their digests, by hospital
    replies: dict[str, Packed]


class Journal:
    """One run's rounds, each saved before it is asked and again when its replies are in."""

    def __init__(self, folder: Path, terms: list[object], *, afresh: bool) -> None:
        """`terms` is all that must stay the same until the run is finished, beside our version."""
        self._folder, self._round = folder / JOURNAL, 0
        self.resumed = not afresh and self.has_spent
        if not self.resumed:
            self.discard()
            self._folder.mkdir(mode=0o700)
            sync(folder)
            save(self._folder / TERMS, json.dumps([VERSION, *terms]).encode())
        else:
            version, *begun = restore(_Terms, self._folder / TERMS).root
            if version != VERSION:
                raise self._mismatch(f"of ppcf-fed {version}", "Have all parties install that version")
            if begun != terms:
                raise self._mismatch("with other settings or hospitals", "Put those back")
        self.run = restore(_Round, self._path(0)).run if self.resumed else token_hex(16)

    @property
    def has_spent(self) -> bool:
        """Whether anything was asked beyond the enrolment."""
        return self._path(1).exists()

    def exchange(self, requests: Mapping[str, Packed], ask: Ask) -> dict[str, Packed]:
        """The next round's replies: those that are kept here, and those that `ask` gets for the rest."""
        number, self._round = self._round, self._round + 1
        path, digests = self._path(number), {name: digest_of(packed) for name, packed in requests.items()}
        known = restore(_Round, path) if path.exists() else _Round(run=self.run, requests=digests, replies={})
        if known.requests != digests:
            raise self._mismatch("that this machine computes differently", "Resume it where it began")
        if not self._path(number + 1).exists():  # or else whoever is missing was given up
            save(path, known.model_dump_json().encode())
            try:
                known.replies.update(
                    ask({n: r for n, r in requests.items() if n not in known.replies}, number)
                )
            finally:  # a reply that a crash loses here is still stored at its hospital
                save(path, known.model_dump_json().encode())
        return known.replies

    def replies(self, round_: int) -> dict[str, Packed]:
        """Those that came in one round, by hospital."""
        return restore(_Round, self._path(round_)).replies

    def discard(self) -> None:
        """Forget the run."""
        self._path(1).unlink(missing_ok=True)  # first, so that no half of a journal is ever resumed
        shutil.rmtree(self._folder, ignore_errors=True)

    def _path(self, round_: int) -> Path:
        return self._folder / f"round-{round_}.json"

    def _mismatch(self, what: str, remedy: str) -> InputError:
        return InputError(
            f"{self._folder}: holds an unfinished run {what}. {remedy} to finish it, "
            "or give up what it has spent with --afresh."
        )
