import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ppcf_fed.data.schema import Number
from ppcf_fed.models.encoding import Cells, Density
from ppcf_fed.models.tables import Axis, count, denominator, row_length


@given(st.integers(-(10**9), 10**9), st.integers(0, 10**6), st.integers(0, 5), st.integers(0, 99))
def test_codes_and_values_are_inverses(first, steps, decimals, seed):
    column = Number(range=(first / 10**decimals, (first + steps) / 10**decimals), decimals=decimals)
    codes = np.r_[0, steps, steps + 1, np.random.default_rng(seed).integers(0, steps + 1, 20)]
    assert column.levels == steps + 1
    assert (column.codes(column.values(codes)) == codes).all()


@given(st.lists(st.integers(1, 10**12), min_size=1, max_size=8, unique=True), st.integers(0, 99))
def test_a_decoded_value_lies_in_its_cell(cuts, seed):
    random, edges = np.random.default_rng(seed), np.array([0, *sorted(cuts)])
    density = Density(
        edges=edges, mass=random.dirichlet([0.3] * len(cuts)), digits=random.uniform(0.01, 5, 10)
    )
    cells, wanted = Cells(edges=edges, density=density), random.integers(0, len(cuts), 200)
    assert (cells.encode(cells.decode(wanted, random)) == wanted).all()


def test_sampled_rows_have_the_generators_exact_tables(recording):
    generator = recording.release.model.generator.model_copy(update={"links": (), "copula": None})
    table = tuple(Axis.cut_at(c, generator.encoding[c].edges[:-1]) for c in (0, 3, 4))
    rows = generator.sample(200_000, np.random.default_rng(0))
    assert count([table], rows)[0] / len(rows) == pytest.approx(generator.table(table), abs=0.001)


def test_conditioning_on_a_category_is_exact(recording):
    generator, random = recording.release.model.generator, np.random.default_rng(0)
    everyone, smokers = generator.sample(200_000, random), generator.given({3: 2}).sample(50_000, random)
    assert (smokers[:, 3] == 2).all()
    assert smokers[:, 4].mean() == pytest.approx(everyone[everyone[:, 3] == 2, 4].mean(), abs=0.01)


@given(st.lists(st.tuples(st.integers(1, 6), st.booleans()), min_size=1, max_size=4), st.integers(0, 99))
def test_one_row_moves_any_table_by_exactly_its_stated_length(sides, seed):
    table = tuple(
        Axis(column=column, starts=np.arange(size), groups=np.arange(size), centred=centred)
        for column, (size, centred) in enumerate(sides)
    )
    rows = np.random.default_rng(seed).integers(0, 7, (30, len(sides)))
    moved = count([table], rows)[0] - count([table], rows[1:])[0]
    assert np.linalg.norm(moved) == pytest.approx(row_length(table) * denominator(table))
