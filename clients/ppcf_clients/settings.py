"""A hospital's own terms. They come from its node's configuration, never from the server."""

from pathlib import Path

from ppcf_fed.data.schema import Schema
from ppcf_fed.frozen import Frozen
from ppcf_fed.privacy.ledger import Limit
from ppcf_fed.privacy.trust import Unit


class Site(Frozen):
    """What a real hospital has, and a simulated one does without."""

    roster: dict[str, str]  # each hospital's name, by its public key for sums, in hex
    peers: int  # the fewest others that it will sum with
    ledger: Path
    table_digest: str
    requests: int  # how often its rows may be read, in all runs together
    unit: Unit
    size_class: int
    paced: bool  # whether each reply is held until it is due
    networks: tuple[str, ...] = ()  # the installed networks that its administrator approved


class Settings(Frozen):
    """What the ClientApp is told of its hospital."""

    name: str
    table_schema: Schema
    limit: Limit  # for all runs together
    colluding: int = 1  # how many other hospitals may side with the server
    all_visits: bool = False  # whether a patient may have several rows, as the settings alone tell
    rehearsal: bool = False  # whether a run may be one that is not private
    noise_seed: str | None = None
    site: Site | None = None
