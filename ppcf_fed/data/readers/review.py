"""Whether a hospital's export is refused as miscoded, and what its administrator is told."""

from collections.abc import Collection

from ppcf_fed.data.readers.hints import hints, namesake
from ppcf_fed.data.readers.mapping import Mapped, MappedSheet
from ppcf_fed.data.readers.miscoding import signs
from ppcf_fed.data.readers.reading import Columns, Reading

# As `Sign.exceeds` takes them. In a simulation nobody is kept from the rows, so nothing need be secret.
PLAIN_SHARE, PLAIN_FEWEST = 0.3, 10
# At `join`, so that 75 lost events always stop it, and 15 never do.
ATTENDED_FEWEST = 150
REMEDY = "Map it under `columns`, or if it is right as it is, give it `checked: true` there."


def review(
    sheet: MappedSheet, columns: Columns, reading: Reading, outcome: Collection[str], tolerance: float | None
) -> tuple[list[str], list[str]]:
    """The faults that refuse the export, and doubts with the mapping that may settle them.

    `tolerance` is a real hospital's secret share.
    """
    refused, doubted = dict[str, str](), dict[str, str]()
    # A hospital that starts unattended is seen to be absent, so then only a share of all patients counts.
    floors = [max(ATTENDED_FEWEST, reading.weights.sum()), *[ATTENDED_FEWEST] * sheet.attended]
    for parsed in reading.parsed:
        if sheet.mapping.get(parsed.name, Mapped()).checked:
            continue
        for sign in signs(parsed, reading.weights, is_outcome=parsed.name in outcome):
            plain = sign.exceeds(PLAIN_SHARE, PLAIN_FEWEST)
            stops = plain if tolerance is None else any(sign.exceeds(tolerance, fewest) for fewest in floors)
            if plain or stops:
                words = f"{sheet.source}, column {parsed.name!r}: {sign.words} {REMEDY}"
                (refused if stops else doubted).setdefault(parsed.name, words)
    for name in reading.absent:
        if columns[name].missing and (heading := namesake(sheet, name, columns)):
            refused[name] = (
                f"{sheet.header_place}: {name.strip()!r} would be blank in every row, "
                f"though {heading[:60]!r} may be it. Under `columns`, give it `from` or `recorded: false`."
            )
    unfit = {*refused, *doubted, *(parsed.name for parsed in reading.parsed if parsed.problems)}
    suggested = hints(sheet, columns, unfit) if unfit or reading.absent else []
    doubts = [words for name, words in doubted.items() if name not in refused]
    return list(refused.values()), doubts + ["\n".join(suggested)] * bool(suggested)
