"""Some patients under one request: where each may go, and which rows would do.

A method proposes what a patient *does*. The query *completes* such a row with what follows from it, and
judges the completed row.
"""

import numpy as np
from numpy.typing import NDArray

from ppcf_fed.data.schema import Codes, Number, Rows
from ppcf_fed.explain.mending import mended
from ppcf_fed.explain.normal import sureness_of
from ppcf_fed.explain.request import Request
from ppcf_fed.explain.task import Task, logit
from ppcf_fed.frozen import Floats, Ints

# Rows, after the position of the patient whom each is for: its *owner*.
Candidates = tuple[Ints, Codes]

AIMED_TAIL = 0.03  # of the synthetic residuals, where one change by itself stops
STRANGE_TAIL = 0.02  # and where an answer's changes together make it unusual
TINY = 1e-12
FORBIDDEN = -100.0  # the lead of a row that breaks a rule
PROBES = np.linspace(0, 1, 13)


class Query:
    """`wanted` is the decision to reach. Methods move from `start`: `own`, within the request's ranges.

    `sureness` is how many standard deviations past the threshold each patient's answers must lie. It is
    the request's confidence unless given. Without `usual`, answers need not be like the population.
    """

    def __init__(
        self,
        task: Task,
        request: Request,
        patients: Rows,
        own: Codes,
        wanted: int,
        sureness: Floats | float | None = None,
        *,
        usual: bool = True,
    ) -> None:
        self.task, self.request, self.own, self.wanted, self.usual = task, request, own, wanted, usual
        self.patients, self.everyone = patients, np.arange(len(own))
        self.schema, self.k, self.population = task.schema, request.k, task.synthetic
        if sureness is None:
            sureness = sureness_of(request.confidence) if task.uncertainty else 0
        self.sureness = np.zeros(len(own)) + sureness
        self._doubting = self.sureness.any()
        self.linked = usual and request.max_changes > 1 and task.links.linked.any()
        self.has_consequences = self.linked or task.ruled or bool(task.grids)
        self._excused = task.rules.broken(own)  # what the patient's own row breaks already
        # Whether the gains of single changes add up exactly.
        self.exact = task.additive and not self._doubting and not self.has_consequences
        self.sign = 1 if wanted else -1
        self._goal = min(max(task.threshold + self.sign * request.margin, 1e-15), 1 - 1e-15)
        self.weights = np.ones(own.shape[1])
        self.weights[list(request.weights)] = list(request.weights.values())

        moves = task.moves if wanted == task.schema.wanted_decision else task.moves_away
        self.low, self.high = moves.bounds(patients, own)
        self.high[:, request.fixed] = -1
        self._may_turn = task.moves.mutable.copy()
        self._may_turn[[*request.fixed, *request.ranges]] = False
        self.options = moves.transitions(own) & self._options_within_bounds()
        self.start, self.forced = own.copy(), np.zeros(own.shape, bool)
        for column, allowed in request.ranges.items():
            narrow = self._narrow_number if task.numeric[column] else self._narrow_category
            narrow(column, patients[:, column], allowed)
        # What follows keeps only to the rules. What the patient does is narrowed further.
        self._least, self._most, self._allowed = self.low.copy(), self.high.copy(), self.options.copy()
        self._narrow_to_sound_advice()
        if task.ruled:
            self._narrow_to_the_rules()
        for column in request.ranges:
            if not task.numeric[column]:
                self._start_at_best_category(column)

    def among(self, patients: Ints, sureness: Floats | float | None = None, *, usual: bool = True) -> "Query":
        """The same request for some of the patients, on other terms."""
        rows, own = self.patients[patients], self.own[patients]
        return Query(self.task, self.request, rows, own, self.wanted, sureness, usual=usual)

    def completed(self, owners: Ints, rows: Codes) -> Codes:
        """The rows with all that follows from their changes."""
        done = rows
        if self.linked:
            rows = self._with_links(owners, rows)
        if self.task.grids:
            rows = self._on_the_grids(self.own[owners], done, rows)
        if not self.task.ruled:
            return rows
        own = self.own[owners]
        rows = self.task.rules.derive(rows, since=own)
        return mended(self.task, own, rows, lambda which, tried: self._may_follow(owners[which], tried))

    def scores(self, owners: Ints, whole: Codes) -> tuple[Floats, Floats]:
        """The risk and the log-odds of completed rows."""
        return self.task.scores(self.patients, self.own, owners, whole)

    def lead(self, owners: Ints, rows: Codes) -> Floats:
        """How far each row is past all that is asked of it, in log-odds. It wins if that is positive."""
        whole = self.completed(owners, rows)
        risks, log_odds = self.scores(owners, whole)
        lead = self.sign * (log_odds - logit(self._goal))
        # The risk has the last word, as it has in a prediction.
        lead = np.where((risks >= self._goal) == self.wanted, np.maximum(lead, TINY), np.minimum(lead, -TINY))
        if self._doubting:
            gap, spread = self.task.forecast(whole, log_odds)
            lead = np.minimum(lead, self.sign * gap - self.sureness[owners] * spread)
        return np.where(self._possible(owners, whole), lead, FORBIDDEN) if self.task.ruled else lead

    def wins(self, owners: Ints, rows: Codes) -> NDArray[np.bool_]:
        return self.lead(owners, rows) > 0

    def gains(self, owners: Ints, rows: Codes, columns: Ints, codes: Ints) -> tuple[Floats, Floats]:
        """Each row's lead, and what it gains if one column alone takes a code.

        `codes` has the shape rows by columns by codes to try. One that repeats the last costs nothing.
        """
        tried = np.concatenate([rows[:, columns, None], codes], axis=2)
        fresh = codes != tried[:, :, :-1]
        row, place, step = np.nonzero(fresh & (codes != tried[:, :, :1]))
        moved = rows[row]
        moved[np.arange(len(row)), columns[place]] = codes[row, place, step]
        leads = self.lead(np.concatenate([owners, owners[row]]), np.concatenate([rows, moved]))
        gains = np.zeros(tried.shape)
        gains[row, place, step + 1] = leads[len(rows) :] - leads[row]
        latest = np.maximum.accumulate(fresh * np.arange(1, tried.shape[2]), axis=2)
        return leads[: len(rows)], np.take_along_axis(gains, latest, axis=2)

    def efforts(self, owners: Ints, whole: Codes) -> Floats:
        """Completed rows by columns: each one's part of the distance, with the request's weights."""
        return self.task.efforts(self.own[owners], whole) * self.weights

    def distance(self, owners: Ints, rows: Codes) -> Floats:
        return self.efforts(owners, self.completed(owners, rows)).sum(axis=1)

    def permits(self, owners: Ints, rows: Codes) -> NDArray[np.bool_]:
        """Value by value: whether the patient may be told to take it."""
        return self._within(owners, rows, self.low, self.high, self.options)

    def keeps_the_rules(self, owners: Ints, whole: Codes) -> NDArray[np.bool_]:
        """Which completed rows keep the schema's rules and the request's."""
        few = (whole != self.own[owners]).sum(axis=1) <= self.request.max_changes
        return few & self._possible(owners, whole)

    def unusual(self, owners: Ints, whole: Codes) -> NDArray[np.bool_]:
        """Which completed rows hold a new value that hardly anyone like the patient has."""
        strange = self.task.residuals.strange(self.own[owners], whole, STRANGE_TAIL, grace=1)
        return np.asarray((strange & ~self.forced[:, self.task.moves.numbers][owners]).any(axis=1))

    def project(self, owners: Ints, rows: Codes) -> Codes:
        """The nearest rows whose every value is permitted."""
        start = self.start[owners]
        rows = np.where(rows == self.task.levels, start, np.rint(rows).astype(np.int64))
        rows = np.where(self.task.numeric, _nearest(rows, start, self.low[owners], self.high[owners]), rows)
        return np.where(self.permits(owners, rows), rows, start)

    def _with_links(self, owners: Ints, rows: Codes) -> Codes:
        numbers, rows = self.task.links.numbers, rows.copy()
        own, values = self.own[:, numbers][owners], rows[:, numbers]
        led = own + self.task.links.follow(values - own)
        led = _nearest(led, own, self._least[:, numbers][owners], self._most[:, numbers][owners])
        rows[:, numbers] = np.where(values == own, led, values)
        return rows

    def _on_the_grids(self, own: Codes, done: Codes, rows: Codes) -> Codes:
        """What is done goes on to the next value that its column's rules allow. What follows stops short."""
        rows = rows.copy()
        for column, grid in self.task.grids.items():
            values, before = rows[:, column], own[:, column]
            above, below = grid.searchsorted(values), grid.searchsorted(values, side="right") - 1
            upwards = (values > before) == (done[:, column] != before)
            snapped = grid[np.where(upwards, above, below).clip(0, len(grid) - 1)]
            rows[:, column] = np.where((snapped - before) * np.sign(values - before) > 0, snapped, before)
        return rows

    def _possible(self, owners: Ints, whole: Codes) -> NDArray[np.bool_]:
        broken = self.task.rules.newly_broken(whole, self.own[owners], self._excused[owners])
        return self._may_follow(owners, whole) & ~broken

    def _may_follow(self, owners: Ints, whole: Codes) -> NDArray[np.bool_]:
        """Which rows keep each column's own rules. A blank comes or goes only if a rule made it."""
        allowed = self._within(owners, whole, self._least, self._most, self._allowed)
        turned = (whole == self.task.levels) != (self.own == self.task.levels)[owners]
        return (allowed | (turned & self._may_turn)).all(axis=1)

    def _within(
        self, owners: Ints, rows: Codes, low: Ints, high: Ints, options: NDArray[np.bool_]
    ) -> NDArray[np.bool_]:
        allowed = (low[owners] <= rows) & (rows <= high[owners])
        row, column = np.nonzero(allowed & ~self.task.numeric)
        allowed[row, column] = options[owners[row], self.task.moves.first_option[column] + rows[row, column]]
        return np.where(rows == self.own[owners], ~self.forced[owners], allowed)

    def _options_within_bounds(self) -> NDArray[np.bool_]:
        columns, codes = self.task.moves.option_columns, self.task.moves.option_codes
        return (self.low[:, columns] <= codes) & (codes <= self.high[:, columns])

    def _narrow_to_sound_advice(self) -> None:
        """Unless the request forces it, no change goes against a known risk or to an unusual value."""
        task, own = self.task, self.own
        helps = task.moves.slope * self.sign
        low, high = np.where(helps > 0, own + 1, 0), np.where(helps < 0, own - 1, task.levels)
        if self.usual and len(numbers := task.moves.numbers):
            values, least, most = own[:, numbers], self._least[:, numbers], self._most[:, numbers]
            room = np.stack([values - least, most - values]).clip(min=0) * (least <= most) * self.linked
            down, up = np.ceil(task.links.reach(own, room, AIMED_TAIL)).astype(np.int64)
            lowest, highest = np.minimum(task.extremes[0], values), np.maximum(task.extremes[1], values)
            low[:, numbers] = np.maximum(low[:, numbers], np.maximum(values - down, lowest))
            high[:, numbers] = np.minimum(high[:, numbers], np.minimum(values + up, highest))
        self.low = np.where(self.forced, self.low, np.maximum(self.low, low))
        self.high = np.where(self.forced, self.high, np.minimum(self.high, high))
        for column, grid in task.grids.items():
            self.low[:, column] = np.r_[grid, task.levels[column]][grid.searchsorted(self.low[:, column])]
            self.high[:, column] = np.r_[-1, grid][grid.searchsorted(self.high[:, column], side="right")]
        self.high[:, ~task.free] = -1
        self.options &= self._options_within_bounds()

    def _narrow_to_the_rules(self) -> None:
        """Bring in each bound of a number that rules read, to the furthest value that they allow alone."""
        read = np.isin(
            np.arange(self.own.shape[1]), [c for rule in self.task.rules.rules for c in rule.columns]
        )
        movable = read & self.task.numeric & (self.low <= self.high)
        for bounds, way in ((self.low, -1), (self.high, 1)):
            owners, columns = np.nonzero(movable & (way * (bounds - self.start) > 0))
            near, far = self.start[owners, columns], bounds[owners, columns]
            while len(owners):
                codes = near[:, None] + np.rint((far - near)[:, None] * PROBES).astype(np.int64)
                whose = owners.repeat(len(PROBES))
                rows = self.start[whose]
                rows[np.arange(len(rows)), columns.repeat(len(PROBES))] = codes.ravel()
                possible = self._possible(whose, self.completed(whose, rows)).reshape(codes.shape)
                # Where none is possible by itself, one may be with another change.
                each, last = np.arange(len(owners)), len(PROBES) - 1 - possible[:, ::-1].argmax(axis=1)
                near, far = codes[each, last], codes[each, np.minimum(last + 1, len(PROBES) - 1)]
                bounds[owners, columns] = near
                owners, columns, near, far = (
                    part[np.abs(far - near) > 1] for part in (owners, columns, near, far)
                )

    def _narrow_number(self, column: int, values: Floats, ends: list[float]) -> None:
        spec, own = self.schema.specs[column], self.own[:, column]
        assert isinstance(spec, Number)
        least, most = spec.codes_within(*ends)
        if (grid := self.task.grids.get(column)) is not None:  # so that the start lies on it
            inside = grid[(least <= grid) & (grid <= most)]
            least, most = inside.min(initial=spec.levels), inside.max(initial=-1)
        under, over = values < ends[0], values > ends[1]
        low = np.maximum(self.low[:, column], np.maximum(least, under * (own + 1)))
        high = np.minimum(self.high[:, column], np.where(over, np.minimum(most, own - 1), most))
        self.low[:, column], self.high[:, column], self.forced[:, column] = low, high, under | over
        moves = (under | over) & (low <= high) & self.task.free[column]
        self.start[:, column] = np.where(moves, np.clip(own, low, high), own)

    def _narrow_category(self, column: int, values: Floats, listed: list[float]) -> None:
        moves = self.task.moves
        self.forced[:, column] = ~np.isin(values, listed) & ~np.isnan(values)
        self.options &= (moves.option_columns != column) | np.isin(moves.option_codes, listed)

    def _start_at_best_category(self, column: int) -> None:
        if not (options := self.options[:, self.task.moves.option_columns == column]).size:
            return
        codes = np.where(options, np.arange(options.shape[1]), self.start[:, column, None])
        gains = self.gains(self.everyone, self.start, np.array([column]), codes[:, None])[1][:, 0]
        moves = self.forced[:, column] & options.any(axis=1)
        self.start[moves, column] = np.where(options, gains, -np.inf).argmax(axis=1)[moves]


def _nearest(codes: Ints, stay: Ints, low: Ints, high: Ints) -> Ints:
    """The nearest code from `low` to `high`, or `stay` if that is nearer or there is none."""
    clipped = np.minimum(np.maximum(codes, low), high)
    return np.where((low <= high) & (np.abs(clipped - codes) < np.abs(stay - codes)), clipped, stay)


def joined(*parts: Candidates) -> Candidates:
    return np.concatenate([owners for owners, _ in parts]), np.concatenate([rows for _, rows in parts])


def cheapest(owners: Ints, costs: Floats, count: int = 1) -> Ints:
    """The positions of each owner's `count` lowest costs."""
    order = np.lexsort((costs, owners))
    return order[np.arange(len(order)) - owners[order].searchsorted(owners[order]) < count]
