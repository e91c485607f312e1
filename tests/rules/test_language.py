"""Expressions mean what SQL's do, run no code, and say what is wrong with them."""

import pickle
import sqlite3

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from ppcf_fed.data.rules.expressions import Language, quoted
from ppcf_fed.data.schema import Category, Number, Schema

NUMBER = Number(range=(-9, 9), decimals=0, missing=True)
COLUMNS = {"a": NUMBER, "b": NUMBER, "ward": Category(categories=("heart", "lung"), missing=True)}
ROWS = np.array([[a, b, ward] for a in (-2, 0, 3, np.nan) for b in (0, 3, np.nan) for ward in (0, 1, np.nan)])


def both(form, *parts):
    """A strategy for one expression in our language and in SQL."""
    ours, theirs = form if isinstance(form, tuple) else (form, form)
    return st.tuples(*parts).map(
        lambda drawn: (ours.format(*(p[0] for p in drawn)), theirs.format(*(p[1] for p in drawn)))
    )


numbers = st.recursive(
    st.sampled_from([("a", "a"), ("b", "b"), ("3", "3.0"), ("0", "0.0")]),
    lambda n: st.one_of(both(f, n, n) for f in ("({} + {})", "({} * {})", "({} / {})", "min({}, {})")),
    max_leaves=3,
)
conditions = st.recursive(
    st.one_of(
        *(both(f"({{}} {sign} {{}})", numbers, numbers) for sign in ("<", ">=", "==", "!=")),
        both(("blank({})", "({} is null)"), numbers),
        both(("({} not in [{}, 3])", "({} not in ({}, 3))"), numbers, numbers),
        st.just(("(ward == 'lung')", "(ward == 'lung')")),
    ),
    lambda c: st.one_of(
        both("(not {})", c),
        *(both(f"({{}} {word} {{}})", c, c) for word in ("and", "or", "!=")),
        both(("({0} if {1} else {2})", "(case when {1} then {0} else {2} end)"), c, c, c),
    ),
    max_leaves=4,
)


@given(conditions)
def test_a_condition_is_true_false_or_unknown_as_in_sqlite(pair):
    database = sqlite3.connect(":memory:")
    database.execute("create table t (a real, b real, ward text)")
    rows = [(a, b, {0: "heart", 1: "lung"}.get(ward)) for a, b, ward in ROWS.tolist()]
    database.executemany("insert into t values (?, ?, ?)", rows)
    expected = np.array(database.execute(f"select {pair[1]} from t").fetchall(), float).ravel()
    database.close()
    np.testing.assert_array_equal(Language(COLUMNS).condition(pair[0]).of(ROWS), expected)


@pytest.mark.parametrize(
    ("formula", "value"),
    [("round(a - 0.5)", 3), ("round(a * 0.335, 2)", 1.01), ("a ** 2 % 4 // 1", 1), ("log10(10 ** a)", 3),
     ("a / 0", np.nan), ("sqrt(-a)", np.nan), ("9 ** 9 ** 9 ** a", np.nan), ("b ** 0", np.nan),
     ("(a * 0.1 == 0.3) + (0 < a <= 3)", 2), ("None if a > 0 else 1", np.nan), ("1 if b > 0 else 2", np.nan)],
)  # fmt: skip
def test_formulas(formula, value):
    result = Language(COLUMNS).formula(formula, NUMBER, or_blank=True).of(np.array([[3, np.nan, 0]]))
    np.testing.assert_allclose(result, value)


@pytest.mark.parametrize("sign", ["%", "//"])
def test_a_remainder_is_pythons_but_never_found_digit_by_digit(sign):
    def value(formula):
        return Language(COLUMNS).formula(formula, NUMBER, or_blank=True).of(np.array([[3, -7, 0]]))[0]

    for left, right in ("ab", "ba", ("b", "0.5"), ("999999999999998", "a")):
        text = f"{left} {sign} {right}"
        assert value(text) == eval(text, {"a": 3, "b": -7})
    assert np.isnan(value(f"a * 1e290 {sign} 3e-299"))  # which would take a thousand times as long


@given(st.text(st.characters(exclude_categories=["Cc", "Cs"]), min_size=1, max_size=8))
def test_any_heading_can_be_named(name):
    condition = Language({name: NUMBER}).condition(f"{quoted(name)} > 1")
    assert condition.of(np.array([[0.0], [2.0]])).tolist() == [0, 1]


@pytest.mark.parametrize(
    "text",
    ["__import__('os').getcwd() == 1", "a.real > 0", "[x for x in (1,)][0] == a", "(lambda: a)() > 0",
     "f'{a}' == ward", "(c := a) > 0", "abs(x=a) > 0", "abs(*[a]) > 0", "a << 9 > 0", "1j < a", "a; b", "\0",
     "(" * 900 + "a" + ")" * 900, "-" * 3000 + "a > 0", "a + " * 900 + "a > 0", "9" * 3000 + " > a",
     "0 < (0 < (0 < a < 1) < 1) < 1", "a > 0 " * 700],
    ids=lambda text: ascii(text[:20]),
)  # fmt: skip
def test_anything_else_is_refused(text):
    with pytest.raises(ValueError, match=r"\. [A-Z]"):
        Language(COLUMNS).condition(text)


def schema_with(rules=(), **columns):
    plain = {
        "low": {"range": [0, 100], "decimals": 0},
        "high": {"range": [0, 200], "decimals": 0},
        "rare": {"range": [0, 9], "decimals": 0, "missing": True},
        "code": {"categories": ["1", "2"]},
        "ill": {"categories": ["no", "yes"]},
    }
    added = {
        name: plain.get(name, {} if "categories" in k else plain["high"]) | k for name, k in columns.items()
    }
    return Schema.model_validate(
        {"target": "ill", "positive": "yes", "columns": plain | added, "rules": rules}
    )


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"rules": ["lw < high"]}, "'lw' is not a column. Did you mean 'low'"),
        ({"rules": ["low = high"]}, "Compare with =="),
        ({"rules": ["low + high"]}, "not true or false"),
        ({"rules": ["code == 1"]}, "category in quotes"),
        ({"rules": ["ill == 'Yes'"]}, "Did you mean 'yes'"),
        ({"rules": ["code < '2'"]}, "not a number"),
        ({"rules": ["rare == None"]}, r"blank\(x\)"),
        ({"rules": ["1 < 2"]}, "names no column"),
        ({"rules": ["low > 100"]}, "no patient can keep 'low > 100'"),
        ({"rules": ["low < high", "high < low"]}, "no patient can keep 'low < high' and 'high < low'"),
        ({"rules": ["rare < low", "low < rare"]}, "no patient can keep"),
        ({"x": {"formula": "low + 500"}}, "no patient can keep 'x = low"),
        ({"x": {"formula": "low ^ 2"}}, r"Write \*\*"),
        ({"x": {"formula": "y + 1"}, "y": {"formula": "x - 1"}}, "circle"),
        ({"x": {"formula": "x + low"}}, "its own result"),
        ({"x": {"formula": "rare + 1"}}, "missing: true"),
        ({"x": {"formula": "ill == 'yes'"}}, "the target"),
        ({"x": {"formula": "days(low, high)"}}, "needs dates"),
        ({"x": {"categories": ["no", "yes"], "formula": "low > 3"}}, "'yes' if ... else 'no'"),
        (
            {"x": {"categories": ["no", "yes"], "formula": "'y' if low > 3 else 'no'"}},
            "'y' is not a category",
        ),
        ({"x": {"lookup": {"column": "code", "values": {1: 5}}}}, "no value for '2'"),
        ({"x": {"lookup": {"column": "code", "values": {1: 5, 2: 999}}}}, "'999' is not a number that"),
        ({"x": {"lookup": {"column": "cod"}}}, "Did you mean 'code'"),
        ({"x": {"lookup": {"column": "y"}}, "y": {"formula": "x + 1"}}, "circle"),
        ({"x": {"lookup": {"column": "code"}, "formula": "low"}}, "both"),
    ],
)
def test_a_faulty_rule_is_named_with_its_remedy(keys, message):
    with pytest.raises(ValidationError, match=message):
        schema_with(**keys)


def test_rules_that_few_rows_keep_are_no_contradiction():
    parts = {f"p{i}": {"range": [0, 10_000], "decimals": 2} for i in range(6)}
    chain = " < ".join(parts)
    schema = schema_with([chain, "p0 + p1 + p2 == 100", "p5 == 7777.77 or low == 101"], **parts)
    assert len(schema.rulebook.rules) == 3


def test_a_schema_with_rules_can_be_copied_and_compared():
    schema = schema_with(["low < high"], x={"formula": "high - low"})
    assert (
        pickle.loads(pickle.dumps(schema)) == Schema.model_validate_json(schema.model_dump_json()) == schema
    )
    assert "rules" not in schema_with().model_dump()
