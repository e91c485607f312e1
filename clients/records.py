"""A hospital's table: read and checked once, then kept in its node's state."""

from flwr.app import RecordDict

from clients.settings import Settings
from ppcf_fed.errors import InputError
from ppcf_fed.federation.transport import from_record, to_record
from ppcf_fed.frozen import Frozen, Ints, pack, unpack
from ppcf_fed.schema import Codes


class _Records(Frozen):
    codes: Ints


def store_records(state: RecordDict, codes: Codes) -> None:
    state["records"] = to_record(pack(_Records(codes=codes)))


def load_records(state: RecordDict, settings: Settings) -> Codes:
    """The rows as they were at enrolment, so that a later edit of the file cannot silence a hospital."""
    if "records" not in state:
        from ppcf_fed.inputs.tables import read_table  # pandas is slow to import, and needed only once

        if settings.table is None:
            raise InputError("The hospital's settings name no table. Add `table`.")
        schema = settings.table_schema
        store_records(state, schema.codes(read_table(settings.table, schema.columns)))
    return unpack(_Records, *from_record(state.config_records["records"])).codes
