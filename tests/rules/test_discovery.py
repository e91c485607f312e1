"""The search for rules, on real rows and a generator that blurs them, with the noise of ε = 1."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ppcf_clients.statistics import statistic
from ppcf_fed.data.rules.book import Rulebook
from ppcf_fed.data.rules.keeping import draw_keeping
from ppcf_fed.data.schema import Schema
from ppcf_fed.federation.tallies import Digit, Slots, Tallies, slots_of, tallied
from ppcf_fed.privacy.noise import GRID
from ppcf_server.discovery.search import find_rules
from ppcf_server.discovery.sharing import row_weights

ROWS, WHOLE_NOISE = 5000, 4.7


def table(kind, flawed):
    """Columns that keep some rules, but for a `flawed` share of the rows, and those rules."""
    random = np.random.default_rng(1)
    flaw, age = random.random(ROWS) < flawed, random.integers(20, 90, ROWS)
    if kind == "product":
        height, weight = random.normal(170, 9, ROWS), random.normal(80, 12, ROWS)
        bmi = weight / height**2 * 1e4 + 3 * flaw
        return {"cm": height.round(), "kg": weight.round(), "q": bmi.round(1)}, [
            "abs(q - kg / cm ** 2 * 1e4) < 0.6"
        ]
    if kind == "sum":
        a, b, c = random.poisson([[9], [20], [14]], (3, ROWS))
        return {"age": age, "a": a, "b": b, "c": c, "all": a + b + c + flaw}, ["all == a + b + c"]
    if kind == "order":
        return {"age": age, "onset": np.where(flaw, age + 2, age - random.poisson(6, ROWS))}, ["onset <= age"]
    if kind == "bands":
        group = np.array(["young", "middle", "old"])[(np.digitize(age, [40, 65]) + flaw) % 3]
        return {"age": age, "band": group}, [
            "(band == 'old') == (age >= 65)",
            "(band == 'young') == (age < 40)",
        ]
    if kind == "one-hot":
        which = random.choice(4, ROWS, p=[0.4, 0.3, 0.2, 0.1])
        return {name: ((which == at) & ~flaw) * 1 for at, name in enumerate("nesw")}, ["n + e + s + w == 1"]
    if kind == "any":
        a, b = random.random((2, ROWS)) < 0.3
        return {"a": a * 1, "b": b * 1, "either": ((a | b) ^ flaw) * 1}, ["either == max(a, b)"]
    if kind == "blank":
        smoker = random.random(ROWS) < 0.3
        daily = np.where(smoker ^ flaw, random.integers(1, 40, ROWS), np.nan)
        return {"smoker": np.where(smoker, "yes", "no"), "daily": daily}, ["smoker == 'yes' or blank(daily)"]
    if kind == "lookup":
        code = random.integers(12, size=ROWS)
        columns = {"code": np.char.add("c", code.astype(str)), "price": (code + flaw) % 3 * 1_234_567}
        return columns, ["(price == 0) == (code in ['c0', 'c3', 'c6', 'c9'])"]
    dose = np.where(flaw, random.integers(99, size=ROWS), random.choice([5, 10, 20, 80], ROWS))
    return {"age": age, "dose": dose}, ["dose in [5, 10, 20, 80]"]


def searched(columns):
    """The schema, the real rows, the found rules, and rows that keep them."""
    random, specs, values = np.random.default_rng(0), {}, []
    for name, column in (columns | {"ill": np.resize(["no", "yes"], ROWS)}).items():
        if column.dtype.kind == "U":
            categories, positions = np.unique(column, return_inverse=True)
            specs[name] = {"categories": categories.tolist()}
        else:
            top = 1 if np.nanmax(column) == 1 else 2 * np.nanmax(column)
            decimals, missing = int((column % 1 > 0).any()), bool(np.isnan(column).any())
            specs[name] = {"range": [0, top], "decimals": decimals, "missing": missing}
        values.append(positions if column.dtype.kind == "U" else column)
    schema = Schema.model_validate({"target": "ill", "positive": "yes", "columns": specs})
    real = schema.codes(np.array(values, float).T)

    def blurred(count, random):
        rows = real[random.integers(ROWS, size=count)]
        rows = np.where(random.random(rows.shape) < 0.12, random.permuted(rows, axis=0), rows)
        return rows + (random.random(rows.shape) < 0.1) * (schema.levels > 50) * (rows < schema.levels - 1)

    def noisy_sum(_purpose, query, share):
        exact, sigma = statistic(query, real, schema), WHOLE_NOISE / share**0.5 * query.sensitivity
        shares.append(share)
        return SimpleNamespace(values=random.normal(exact, sigma), sigma=sigma)

    shares, generator = [], SimpleNamespace(sample=blurred)
    federation = SimpleNamespace(sum=noisy_sum)
    oracle = SimpleNamespace(schema=schema, rows=ROWS, whole_noise=WHOLE_NOISE, federation=federation)
    book = Rulebook(schema.columns, found=find_rules(oracle, generator, random, undeclared=True)[1])
    assert len(shares) <= 5
    assert sum(shares) <= 0.08 + 1e-9
    return schema, real, book, draw_keeping(book, generator, 2000, random)


KINDS = ["product", "sum", "order", "bands", "one-hot", "any", "blank", "lookup", "values"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_rule_that_holds_is_found_and_kept(kind):
    columns, rules = table(kind, flawed=0)
    schema, real, book, rows = searched(columns)
    assert book.kept(real).mean() > 0.995
    assert Rulebook(schema.columns, rules).kept(rows).all()


@pytest.mark.parametrize("kind", KINDS)
def test_a_rule_that_one_real_row_in_twenty_breaks_is_not_imposed(kind):
    _, real, book, _ = searched(table(kind, flawed=0.05)[0])
    assert book.kept(real).mean() > 0.98


def test_a_small_table_knows_from_the_headings_that_men_are_not_pregnant():
    sex, rare = np.resize(["F", "M"], ROWS), np.random.default_rng(0).random(ROWS) < 0.08
    flag = np.where(rare & (sex == "F"), "yes", "no")
    assert searched({"sex": sex, "is_pregnant": flag})[2]
    assert not searched({"sex": sex, "is_pregnant": np.where(rare, "yes", "no")})[2]
    assert not searched({"sex": sex, "migraine": flag})[2]


SMALL = Schema.model_validate(
    {
        "target": "ill",
        "positive": "1",
        "columns": {"x": {"range": [0, 9], "decimals": 0}, "ill": {"categories": [0, 1]}},
    }
)
tallies = st.one_of(
    st.sampled_from(["x >= 0", "x > 4", "1 / (x - 3) > 0", "ill == '1'", "x ** x ** x ** x > 1"]),
    st.lists(st.integers(-1, 3), min_size=3, max_size=3).map(
        lambda slots: Slots(sides=(Digit(column=0, unit=2, base=3),), slots=np.array(slots))
    ),
)


@given(st.lists(tallies, min_size=1, max_size=30))
def test_a_row_adds_a_vector_of_its_own_no_longer_than_the_sensitivity(asked):
    query, codes = Tallies(tallies=asked), np.c_[np.arange(10), np.arange(10) % 2]
    rows = np.array([statistic(query, row[None], SMALL) for row in codes])
    lengths = np.linalg.norm(rows, axis=1)
    assert ((lengths == 0) | ((lengths > 0.999 * GRID) & (lengths <= query.sensitivity))).all()
    assert (rows.sum(axis=0) == statistic(query, codes, SMALL)).all()
    assert statistic(query, codes[:0], SMALL).tolist() == [0] * sum(query.sizes)


def test_row_weights_undo_the_sharing_of_a_row_among_its_tallies():
    query, codes = (
        Tallies(tallies=["x > 4", "x > 5", "x > 7", "x < 1"]),
        np.c_[np.arange(1000) % 10, [0] * 1000],
    )
    slots = slots_of(query.read(SMALL), codes, SMALL)
    readings = tallied(slots, query.sizes) / GRID / len(codes)
    weights = row_weights(query.read(SMALL), slots, list(readings[:, None]), sigma=1e-4)
    assert readings / weights == pytest.approx([0.5, 0.4, 0.2, 0.1], abs=0.01)
