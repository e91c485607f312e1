"""The language of formulas and rules.

Python's parser reads the text, and only the forms that are listed here become a tree of column
operations. Nothing is ever executed, so a hospital can take an expression from anyone.
"""

import ast
import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from keyword import iskeyword
from typing import Literal

import numpy as np

from ppcf_fed.data.rules import operations
from ppcf_fed.data.rules.operations import Operation, calculate
from ppcf_fed.data.schema import MAX_EXPRESSION, Category, Column, Number, Rows
from ppcf_fed.errors import suggest
from ppcf_fed.frozen import Floats

MAX_PARTS = 1_000
MAX_DEPTH = 60

Kind = Literal["number", "condition", "text", "blank"]

_ARITHMETIC: dict[type, Operation] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: operations.quotient,
    ast.Mod: operations.remainder,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
_ORDERS: dict[type, np.ufunc] = {
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}
# Each with the fewest and the most numbers that it takes.
_FUNCTIONS: dict[str, tuple[Operation, int, int]] = {
    "abs": (np.abs, 1, 1),
    "ceil": (np.ceil, 1, 1),
    "exp": (np.exp, 1, 1),
    "floor": (np.floor, 1, 1),
    "log": (np.log, 1, 1),
    "log10": (np.log10, 1, 1),
    "max": (operations.most, 2, MAX_PARTS),
    "min": (operations.least, 2, MAX_PARTS),
    "round": (operations.rounded, 1, 2),
    "sqrt": (np.sqrt, 1, 1),
}
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`((?:[^`]|``)+)`""")


@dataclass(frozen=True, eq=False)
class Expression:
    """An operation on its parts, or else a column or a constant."""

    kind: Kind
    operation: Operation | None = None
    parts: tuple["Expression", ...] = ()
    column: int | None = None  # those past the table's last hold its dates, in days
    constant: float = np.nan
    texts: tuple[str, ...] = ()  # all that it can be, if it is a text
    may_be_blank: bool = False  # because of a blank, and not of a division by zero

    def of(self, rows: Rows) -> Floats:
        """The value for each row."""
        with np.errstate(all="ignore"):
            return np.broadcast_to(self._of(rows), len(rows))

    def _of(self, rows: Rows) -> Floats:
        if self.operation:
            return self.operation(*(part._of(rows) for part in self.parts))
        return np.array(self.constant) if self.column is None else rows[:, self.column]

    def walk(self) -> Iterator["Expression"]:
        yield self
        for part in self.parts:
            yield from part.walk()

    @property
    def columns(self) -> tuple[int, ...]:
        return tuple(sorted({part.column for part in self.walk() if part.column is not None}))


def quoted(name: str) -> str:
    """A column's name as an expression spells it."""
    plain = name.isidentifier() and not iskeyword(name) and unicodedata.is_normalized("NFKC", name)
    return name if plain else f"`{name.replace('`', '``')}`"


class Language:
    """Reads expressions over these columns. A fault is a `ValueError` that says what to write."""

    def __init__(self, columns: Mapping[str, Column]) -> None:
        self._columns = columns
        self._indices = {name: index for index, name in enumerate(columns)}
        self._names = {unicodedata.normalize("NFKC", name): name for name in columns}  # as Python reads them
        self._texts: dict[str, int] = {}  # the number that stands for each
        self._loaded: dict[str, Expression] = {}
        self._choice = operations.choice

    def condition(self, text: str) -> Expression:
        """Something that is true, false or unknown of a row."""
        self._choice = operations.choice
        condition = self._condition(self._parse(text))
        if max(condition.columns, default=0) >= len(self._columns):
            raise ValueError("only a `formula` can use days(). Give the days a column, and name that here")
        return condition

    def formula(self, text: str, result: Column, *, or_blank: bool) -> Expression:
        """A value of the column `result`, as in `Rows`. With `or_blank`, an unknown `if` gives a blank."""
        self._choice = operations.choice_or_blank if or_blank else operations.choice
        tree = self._parse(text)
        if isinstance(result, Number):
            return self._number(tree)
        formula = self._read(tree)
        if formula.kind != "text":
            first, last = result.categories[0], result.categories[-1]
            raise ValueError(f"it must give a category. Write it like {last!r} if ... else {first!r}")
        positions, table = {name: at for at, name in enumerate(result.categories)}, self._blank_table()
        for name in formula.texts:
            if name not in positions:
                raise ValueError(f"{name!r} is not a category of this column. {suggest(name, positions)}")
            table[self._texts[name]] = positions[name]
        return _apply("number", partial(operations.translate, table), formula)

    def solved(self, text: str) -> Iterator[tuple[int, Expression]]:
        """For an equation between sums: each number that is a term by itself, and what it must be."""
        match self._parse(text):
            case ast.Compare(left, [ast.Eq()], [right]):
                sides = sorted([list(_terms(left, 1)), list(_terms(right, -1))], key=len)
            case _:
                return
        terms = [(sign, self._read(tree)) for side in sides for sign, tree in reversed(side)]
        if any(term.kind == "text" for _, term in terms):
            return
        for at, (own_sign, own) in enumerate(terms):
            signs, others = zip(*terms[:at], *terms[at + 1 :], strict=True)
            rest = _apply("number", partial(_signed_sum, [-own_sign * sign for sign in signs]), *others)
            if own.column is not None and own.column not in rest.columns:
                yield own.column, rest

    def _blank_table(self) -> Floats:
        return np.full(len(self._texts) + 1, np.nan)

    def _parse(self, text: str) -> ast.expr:
        if len(text) > MAX_EXPRESSION:
            raise ValueError(f"it has over {MAX_EXPRESSION:,} characters. Split it")
        try:
            source = _QUOTED.sub(self._unquoted, text.replace("\n", " ")).strip()
            tree = ast.parse(source, mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise ValueError(
                "it cannot be read. Compare with ==, join with `and`, `or` and `not`, put a category "
                "in quotes, and put a column's name in `backticks` if it is not one word"
            ) from None
        level, size = [tree], 0
        for _ in range(MAX_DEPTH):
            size += len(level)
            level = [
                part for node in level for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)
            ]
            if not level and size <= MAX_PARTS:
                return tree
        raise ValueError(f"it has over {MAX_PARTS:,} parts, or over {MAX_DEPTH} inside each other. Split it")

    @staticmethod
    def _unquoted(match: re.Match[str]) -> str:
        """A name in backticks goes through Python's parser as bytes, which mean nothing else here."""
        return match[0] if match[1] is None else f" ({match[1].replace('``', '`').encode()!r}) "

    def _read(self, tree: ast.expr) -> Expression:
        match tree:
            case ast.Name() | ast.Constant(bytes()):
                return self._column(self._name(tree))
            case ast.Constant(None):
                return Expression("blank", may_be_blank=True)
            case ast.Constant(bool(truth)):
                return Expression("condition", constant=float(truth))
            case ast.Constant(int(number) | float(number)) if abs(number) < 1e300:
                return Expression("number", constant=float(number))
            case ast.Constant(str(text)):
                return Expression("text", constant=self._stand_in(text), texts=(text,))
            case ast.UnaryOp(ast.Not(), part):
                return _apply("condition", operations.negation, self._condition(part))
            case ast.BoolOp(word, parts):
                join = operations.conjunction if isinstance(word, ast.And) else operations.disjunction
                return _apply("condition", join, *map(self._condition, parts))
            case ast.UnaryOp(sign, part) if type(sign) in _ARITHMETIC:
                return _apply("number", _ARITHMETIC[type(sign)], self._number(part))
            case ast.BinOp(left, sign, right) if type(sign) in _ARITHMETIC:
                arithmetic = partial(calculate, _ARITHMETIC[type(sign)])
                return _apply("number", arithmetic, self._number(left), self._number(right))
            case ast.Compare(first, signs, rest):
                steps = zip(signs, pairwise([first, *rest]), strict=True)
                # A chain's middle is read twice, so chains in each other's middles would double and double.
                if any(isinstance(part, ast.Compare) for side in rest[:-1] for part in ast.walk(side)):
                    raise ValueError("a chain of comparisons holds another. Join them with `and`")
                tests = [self._comparison(sign, left, right) for sign, (left, right) in steps]
                return tests[0] if len(tests) == 1 else _apply("condition", operations.conjunction, *tests)
            case ast.IfExp(test, then, otherwise):
                return self._either(self._condition(test), self._read(then), self._read(otherwise))
            case ast.Call(ast.Name(function), arguments, []):
                return self._call(function, arguments)
            case ast.BinOp(op=ast.BitXor()):
                raise ValueError("^ is not a power here. Write **")
        raise ValueError(f"{_shown(tree)} is not allowed. Use columns, numbers, comparisons and functions")

    def _name(self, tree: ast.expr) -> str:
        match tree:
            case ast.Name(word):
                name = self._names.get(word, word)
            case ast.Constant(bytes(word)):
                name = word.decode(errors="replace")
            case _:
                name = _shown(tree)
        if name not in self._columns:
            raise ValueError(f"{name!r} is not a column. {suggest(name, self._columns)}")
        return name

    def _column(self, name: str) -> Expression:
        if name not in self._loaded:
            column = self._columns[name]
            values = Expression("number", column=self._indices[name], may_be_blank=column.missing)
            if isinstance(column, Category):
                table = np.array([*map(self._stand_in, column.categories), np.nan])
                values = _apply("text", partial(operations.translate, table), values, texts=column.categories)
            self._loaded[name] = values
        return self._loaded[name]

    def _stand_in(self, text: str) -> float:
        return float(self._texts.setdefault(text, len(self._texts)))

    def _number(self, tree: ast.expr) -> Expression:
        """A condition counts as 1 or 0."""
        if (number := self._read(tree)).kind == "text":
            raise ValueError(f"{_shown(tree)} is a category, not a number. Use ==, != or `in` with it")
        return number

    def _condition(self, tree: ast.expr) -> Expression:
        if (condition := self._read(tree)).kind != "condition":
            raise ValueError(f"{_shown(tree)} is not true or false. Compare it with something")
        return condition

    def _comparison(self, sign: ast.cmpop, left: ast.expr, right: ast.expr) -> Expression:
        if type(sign) in _ORDERS:
            test = partial(operations.compare, _ORDERS[type(sign)])
            return _apply("condition", test, self._number(left), self._number(right))
        if isinstance(sign, ast.Eq | ast.NotEq):
            own, others, holds = self._read(left), [right], isinstance(sign, ast.Eq)
        elif isinstance(sign, ast.In | ast.NotIn) and isinstance(right, ast.List | ast.Tuple | ast.Set):
            own, others, holds = self._read(left), right.elts, isinstance(sign, ast.In)
        else:
            raise ValueError("write `x in [a, b]` for a list of values, and blank(x) to test for a blank")
        parts = [_comparable(own, self._read(other), left, other) for other in others]
        among = _apply("condition", operations.among, own, *parts)
        return among if holds else _apply("condition", operations.negation, among)

    def _either(self, test: Expression, then: Expression, otherwise: Expression) -> Expression:
        kinds = {then.kind, otherwise.kind} - {"blank"}
        if len(kinds) > 1 and "text" in kinds:
            raise ValueError("`if` gives a category on one side and a number on the other. Make them alike")
        blank_test = test.may_be_blank and self._choice is operations.choice_or_blank
        return Expression(
            kinds.pop() if len(kinds) == 1 else "number",
            self._choice,
            (test, then, otherwise),
            texts=tuple(dict.fromkeys(then.texts + otherwise.texts)),
            may_be_blank=blank_test or then.may_be_blank or otherwise.may_be_blank,
        )

    def _call(self, function: str, arguments: list[ast.expr]) -> Expression:
        match function, arguments:
            case "blank", [part]:
                return Expression("condition", operations.blank, (self._read(part),))
            case "days", [start, end]:
                return _apply("number", np.subtract, self._day(end), self._day(start))
            case "blank" | "days", _:
                raise ValueError("write blank(column), or days(from, to)")
        if function not in _FUNCTIONS:
            raise ValueError(
                f"{function!r} is no function. {suggest(function, [*_FUNCTIONS, 'blank', 'days'])}"
            )
        operation, fewest, most = _FUNCTIONS[function]
        if not fewest <= len(arguments) <= most:
            raise ValueError(f"{function}() cannot take {len(arguments)} values. Correct it")
        return _apply("number", partial(calculate, operation), *map(self._number, arguments))

    def _day(self, tree: ast.expr) -> Expression:
        column = self._columns[name := self._name(tree)]
        if not (isinstance(column, Number) and column.date):
            raise ValueError(f"days() needs dates. Give {name!r} `date: year` or `date: age`")
        index = len(self._columns) + self._indices[name]
        return Expression("number", column=index, may_be_blank=column.missing)


def _apply(kind: Kind, operation: Operation, *parts: Expression, texts: tuple[str, ...] = ()) -> Expression:
    return Expression(kind, operation, parts, texts=texts, may_be_blank=any(p.may_be_blank for p in parts))


def _comparable(own: Expression, other: Expression, left: ast.expr, right: ast.expr) -> Expression:
    """`other`, if it could ever equal `own`."""
    if "blank" in (own.kind, other.kind):
        raise ValueError("nothing equals a blank. Write blank(x) to test for one")
    if (own.kind == "text") != (other.kind == "text"):
        raise ValueError(
            f"of {_shown(left)} and {_shown(right)}, one is a category and one is not. "
            "Write a category in quotes, and a number without"
        )
    fewer, more = sorted([own.texts, other.texts], key=len)
    if fewer and set(fewer).isdisjoint(more):
        raise ValueError(f"{_shown(left)} is never {_shown(right)}. {suggest(fewer[0], more)}")
    return other


def _terms(tree: ast.expr, sign: int) -> Iterator[tuple[int, ast.expr]]:
    if isinstance(tree, ast.BinOp) and isinstance(tree.op, ast.Add | ast.Sub):
        yield from _terms(tree.left, sign)
        yield from _terms(tree.right, sign if isinstance(tree.op, ast.Add) else -sign)
    else:
        yield sign, tree


def _signed_sum(signs: list[int], *terms: Floats) -> Floats:
    return np.asarray(sum(sign * term for sign, term in zip(signs, terms, strict=True)))


def _shown(tree: ast.expr) -> str:
    return re.sub(r"\bb'([^']*)'", r"`\1`", ast.unparse(tree))[:60]
