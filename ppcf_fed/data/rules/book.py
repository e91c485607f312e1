"""All of a table's rules, declared or found, as one thing to apply to codes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from graphlib import CycleError, TopologicalSorter

import numpy as np

from ppcf_fed.data.rules.expressions import Expression, Language
from ppcf_fed.data.rules.found import Found
from ppcf_fed.data.rules.rule import (
    MOST_DATES,
    Derivation,
    Mask,
    Rule,
    is_false,
    key_of,
    looked_up,
    misses_dates,
)
from ppcf_fed.data.schema import Codes, Column, Lookup, Rows

_MAY_BE_BLANK = "it can give a blank. Give the column `missing: true`"


class Rulebook:
    """Works out derived columns, and tells which rows break which rule. False if it has no rule.

    A faulty or circular rule is a `ValueError` that names it.
    """

    def __init__(
        self,
        columns: Mapping[str, Column],
        rules: Sequence[str] = (),
        found: Sequence[Found] = (),
        outcome: Sequence[int] = (),
    ) -> None:
        self.names, self.specs = list(columns), list(columns.values())
        self._columns, self._language = columns, Language(columns)
        self._outcome = set(outcome)
        self.derivations: dict[int, Derivation] = {}
        self.timed: list[Derivation] = []  # formulas of days, which only a file's dates can work out
        self._unlearned: dict[int, list[int]] = {}  # the key of each lookup that has no values yet
        self.conditions: dict[str, Expression] = {}
        self._tests: list[tuple[str, Sequence[int], bool, Callable[[Rows], Mask]]] = []
        for name, spec in columns.items():
            with _naming(f"the {'formula' if spec.formula else 'lookup'} of {name!r}"):
                self._declare(name, spec)
        for text in rules:
            with _naming(f"the rule {text[:80]!r}"):
                self._require(text, text, found=False)
        for rule in found:
            with _naming(f"the found rule {rule.words[:80]!r}"):
                self._adopt(rule)
        order = self._order()
        self.steps = sorted([*self.derivations.values(), *self.timed], key=lambda d: order.index(d.column))
        """Both kinds of derivation, each after those that it reads."""
        self.derivations = {step.column: step for step in self.steps if step.column in self.derivations}
        self.follows: dict[int, tuple[int, ...]] = {}
        """For each derived column, the free columns that it follows from."""
        for column, derivation in self.derivations.items():
            self.follows[column] = self._free(derivation.expression.columns)
        self.rules = [
            Rule(text, self._free(reads), is_found, test) for text, reads, is_found, test in self._tests
        ]
        self._read = sorted({column for _, reads, _, _ in self._tests for column in reads})

    def __bool__(self) -> bool:
        return bool(self.rules)

    @property
    def declared(self) -> list[int]:
        """The columns that the schema derives. No budget is spent on them."""
        return sorted(column for column, derivation in self.derivations.items() if derivation.declared)

    def derive(self, codes: Codes, since: Codes | None = None) -> Codes:
        """A copy with the derived columns worked out anew: everywhere, or where inputs are not `since`'s."""
        codes = codes.copy(order="K")
        rows = self.rows(codes) if self.derivations else np.empty(0)
        for column, derivation in self.derivations.items():
            new = derivation.codes(rows)
            if since is not None:
                inputs = list(derivation.expression.columns)
                new = np.where((codes[:, inputs] != since[..., inputs]).any(axis=1), new, codes[:, column])
            codes[:, column], rows[:, column] = new, derivation.spec.values(new)
        return codes

    def broken(self, codes: Codes) -> Mask:
        """By row and rule. A formula is also broken where its result does not fit its column."""
        rows, broken = self.rows(codes), np.empty((len(self.rules), len(codes)), bool)
        for position, rule in enumerate(self.rules):
            broken[position] = rule.breaks(rows)
        return broken.T

    def newly_broken(self, codes: Codes, since: Codes, excused: Mask) -> Mask:
        """Which rows break a rule that `excused`, the breaches of `since`, does not show broken already."""
        changed, broken = (codes != since).any(axis=0).tolist(), np.zeros(len(codes), bool)
        touched = [n for n, (_, reads, _, _) in enumerate(self._tests) if any(changed[c] for c in reads)]
        rows = self.rows(codes) if touched else np.empty(0)
        for position in touched:
            broken |= self.rules[position].breaks(rows) & ~excused[:, position]
        return broken

    def kept(self, codes: Codes) -> Mask:
        """Which rows break no rule."""
        return np.asarray(~self.broken(codes).any(axis=1))

    def rows(self, codes: Codes) -> Rows:
        """The values of the columns that some rule reads. The others are 0."""
        rows = np.zeros(codes.shape[::-1]).T
        for column in self._read:
            rows[:, column] = self.specs[column].values(codes[:, column])
        return rows

    def _declare(self, name: str, spec: Column) -> None:
        if spec.lookup and spec.lookup.values is None:  # training will learn them
            if key_of(spec.lookup, self._columns).missing and not spec.missing:
                raise ValueError(_MAY_BE_BLANK)
            self._unlearned[self.names.index(name)] = key = [self.names.index(spec.lookup.column)]
            self._require_predictors(name, key)
        elif spec.formula or spec.lookup:
            expression = self._expression(name, spec.formula, spec.lookup, or_blank=spec.missing)
            if expression.may_be_blank and not spec.missing:
                raise ValueError(_MAY_BE_BLANK)
            how = f"= {spec.formula}" if spec.lookup is None else f"follows from {spec.lookup.column}"
            self._derive(Derivation(self.names.index(name), spec, expression, True), f"{name} {how}")

    def _adopt(self, found: Found) -> None:
        if found.rule is not None:
            self._require(found.rule, found.words, found=True)
            return
        name = found.column or ""
        if name not in self._columns or (column := self.names.index(name)) in self._sources():
            raise ValueError("it names no free column")
        expression = self._expression(name, found.formula, found.lookup, or_blank=True)
        self._derive(Derivation(column, self.specs[column], expression, False, found.tolerance), found.words)

    def _expression(
        self, name: str, formula: str | None, lookup: Lookup | None, or_blank: bool
    ) -> Expression:
        if lookup:
            expression = looked_up(lookup, self._columns[name], self._columns, whole=not or_blank)
        else:
            expression = self._language.formula(formula or "", self._columns[name], or_blank=or_blank)
        self._require_predictors(name, self._inputs(expression))
        return expression

    def _require_predictors(self, name: str, inputs: list[int]) -> None:
        """A patient's outcome is unknown when the risk is predicted."""
        if self._outcome & {self.names.index(name), *inputs}:
            raise ValueError("the target can neither have one nor be in one. Say it under `rules`")
        if not inputs:
            raise ValueError("it names no column. Add one, or remove it")
        if self.names.index(name) in inputs:
            raise ValueError("it needs its own result. Name only other columns")

    def _derive(self, derivation: Derivation, text: str) -> None:
        dates = sum(column >= len(self.specs) for column in derivation.expression.columns)
        if dates > MOST_DATES:
            raise ValueError(f"it has over {MOST_DATES} dates. Split it")
        breaks: Callable[[Rows], Mask] = derivation.breaks
        if dates:
            self.timed.append(derivation)
            breaks = partial(misses_dates, derivation, self.specs)
        else:
            self.derivations[derivation.column] = derivation
        reads = [derivation.column, *self._inputs(derivation.expression)]
        self._tests.append((text, reads, not derivation.declared, breaks))

    def _require(self, rule: str, text: str, *, found: bool) -> None:
        condition = self.conditions[text] = self._language.condition(rule)
        if not condition.columns:
            raise ValueError("it names no column. Add one, or remove it")
        self._tests.append((text, condition.columns, found, partial(is_false, condition)))
        # Rows would seldom meet an equation by chance, so one of its terms is worked out from the others.
        for column, expression in self._language.solved(rule):
            spec, barred = self.specs[column], {column, *self._outcome}
            taken = column in self.derivations or spec.formula or spec.lookup
            if not taken and expression.columns and self._ancestors(expression.columns).isdisjoint(barred):
                self.derivations[column] = Derivation(column, spec, expression, False)
                return

    def _inputs(self, expression: Expression) -> list[int]:
        return sorted({column % len(self.specs) for column in expression.columns})

    def _sources(self) -> dict[int, list[int]]:
        steps = (*self.derivations.values(), *self.timed)
        return {step.column: self._inputs(step.expression) for step in steps} | self._unlearned

    def _ancestors(self, columns: Sequence[int]) -> set[int]:
        sources, reached, new = self._sources(), set[int](), set(columns)
        while new:
            reached |= new
            new = {source for column in new for source in sources.get(column, ())} - reached
        return reached

    def _order(self) -> list[int]:
        try:
            return list(TopologicalSorter(self._sources()).static_order())
        except CycleError as error:
            circle = " needs ".join(repr(self.names[column]) for column in reversed(error.args[1]))
            raise ValueError(f"the formulas go in a circle: {circle}. Remove one of them") from None

    def _free(self, columns: Sequence[int]) -> tuple[int, ...]:
        return tuple(sorted({free for column in columns for free in self.follows.get(column, [column])}))


@contextmanager
def _naming(rule: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{rule}: {error}") from None
