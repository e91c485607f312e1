"""A hospital's own terms. They come from its node's configuration, never from the server."""

from pathlib import Path

from ppcf_fed.frozen import Frozen
from ppcf_fed.privacy.ledger import Limit
from ppcf_fed.schema import Schema


class Settings(Frozen):
    name: str
    table_schema: Schema
    table: Path | None = None  # not needed where the rows are already in the node's state
    limit: Limit
    colluding: int = 1  # how many other hospitals may side with the server
    noise_seed: str | None = None
