"""How the schema lets each value move, as arrays over its columns."""

import numpy as np
from numpy.typing import NDArray

from ppcf_fed.data.schema import Category, Codes, Column, Number, Rows, Schema
from ppcf_fed.frozen import Ints

SLACK = 1e-6  # of one step, for decimals that a float cannot hold


class Moves:
    """`free` marks the columns that a patient can act on: those that may change and are not derived.

    Where a column's `risk` is known, its rules only keep advice healthy. So the moves `away` from the wanted
    outcome, which are warnings, may undo what those rules advise.
    """

    def __init__(self, schema: Schema, free: NDArray[np.bool_], *, away: bool = False) -> None:
        specs = [_turned(spec) if away and spec.risk else spec for spec in schema.specs]
        self.mutable = np.array([spec.mutable for spec in specs])
        self.mutable[schema.outcome_columns] = False
        self.up, self.down = (np.array([s.direction != way for s in specs]) for way in ("down", "up"))
        self.slope = np.array([{"rises": 1, "falls": -1, None: 0}[spec.risk] for spec in specs])
        self.ordered = schema.numeric | ~self.up | ~self.down | (self.slope != 0)
        self.lowest, self.highest = np.array(
            [s.advisable_codes if isinstance(s, Number) else (0, s.levels - 1) for s in specs], float
        ).T
        self.numbers = np.flatnonzero(free & schema.numeric)
        self._reaches = {
            column: (spec, np.array([[-spec.max_change], [spec.max_change]]))
            for column, spec in enumerate(specs)
            if isinstance(spec, Number) and spec.max_change is not None
        }
        lists = {c: spec for c, spec in enumerate(specs) if isinstance(spec, Category) and self.mutable[c]}
        # An *option* is one category of one column that may change. All are laid side by side.
        sizes = np.array([spec.levels for spec in lists.values()], np.int64)
        self.option_columns = np.repeat(np.array(list(lists), np.int64), sizes)
        self.first_option = np.zeros(len(specs), np.int64)
        self.first_option[list(lists)] = np.cumsum(sizes) - sizes
        self.option_codes = np.arange(sizes.sum()) - self.first_option[self.option_columns]
        self._transitions = {column: _transitions(spec) for column, spec in lists.items()}

    def bounds(self, patients: Rows, own: Codes) -> tuple[Ints, Ints]:
        """The lowest and highest code to which each value may move. They cross where it may not."""
        low = np.where(self.down, self.lowest, np.fmax(self.lowest, own + 1))
        high = np.where(self.up, self.highest, np.fmin(self.highest, own - 1))
        for column, (spec, reach) in self._reaches.items():
            # From the patient's exact value, which may be finer than the schema's decimals.
            least, most = spec.positions(patients[:, column] + reach)
            low[:, column] = np.fmax(low[:, column], np.ceil(least - SLACK))
            high[:, column] = np.fmin(high[:, column], np.floor(most + SLACK))
        high[np.isnan(patients) | ~self.mutable] = -1  # nobody is told to fill in a blank
        return low.astype(np.int64), high.astype(np.int64)

    def transitions(self, own: Codes) -> NDArray[np.bool_]:
        """For each patient, the options that their own categories lead to."""
        parts = [allowed[own[:, column]] for column, allowed in self._transitions.items()]
        return np.concatenate([np.empty((len(own), 0), bool), *parts], axis=1)


def _turned(spec: Column) -> Column:
    keys = spec.model_dump(exclude={"direction", "advisable"})
    if isinstance(spec, Category) and (forward := spec.transitions) is not None:
        back = {end: [start for start in forward if end in forward[start]] for end in spec.categories}
        keys["transitions"] = {name: [*forward.get(name, ()), *back[name]] for name in spec.categories}
    return type(spec).model_validate(keys)


def _transitions(spec: Category) -> NDArray[np.bool_]:
    allowed = np.full((spec.levels + 1, spec.levels), spec.transitions is None)
    code = {name: index for index, name in enumerate(spec.categories)}
    for start, ends in (spec.transitions or {}).items():
        allowed[code[start], [code[end] for end in ends]] = True
    if spec.other is not None:  # it stands for anything, so no advice can start or end there
        allowed[code[spec.other]] = allowed[:, code[spec.other]] = False
    return allowed
