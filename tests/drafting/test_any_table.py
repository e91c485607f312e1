"""Any valid schema and table trains and gives rows that obey it. Any other gives our error."""

import copy
import csv
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ppcf_fed import InputError
from ppcf_fed.data.drafting.draft import init
from ppcf_fed.data.readers.cells import fold
from ppcf_fed.data.readers.tables import read_table
from ppcf_fed.data.schema import Category, Schema
from ppcf_fed.privacy import noise
from ppcf_fed.release.frames import write_csv
from ppcf_fed.release.sampling import sample_batches
from ppcf_fed.simulation.checking import check
from ppcf_fed.simulation.scenario import load_scenario
from tests.support import SCHEMA, patients, record, scenario_for

words = st.sampled_from(["None", "NA", "1", "2.5", "no", "=1+1", "-x", 'a "b", c', "é;", "<b>", "other"])


@st.composite
def columns(draw):
    keys = {"missing": draw(st.booleans()), "mutable": draw(st.booleans())}
    if draw(st.booleans()):
        names = draw(st.lists(words, min_size=1, max_size=5, unique=True))
        return keys | {"categories": names, "other": draw(st.none() | st.sampled_from(names))}
    low, width = draw(st.integers(-(10**6), 10**6)), draw(st.sampled_from([0, 1, 7, 10**3, 10**8]))
    decimals, outside = draw(st.sampled_from([None, 0, 2, 4])), draw(st.sampled_from(["error", "clip"]))
    return keys | {"range": [low, low + width], "decimals": decimals, "outside": outside}


@settings(max_examples=8)
@given(
    predictors=st.dictionaries(words, columns(), min_size=1, max_size=4),
    outcomes=st.lists(words, min_size=2, max_size=3, unique=True),
    size=st.sampled_from([1, 30, 600]),
    epsilon=st.sampled_from([0.01, 1, 100]),
    hospitals=st.integers(1, 3),
)
def test_a_valid_table_trains_and_its_synthetic_rows_obey_the_schema(
    tmp_path_factory, predictors, outcomes, size, epsilon, hospitals
):
    keys = {"target": "y", "positive": outcomes[0], "columns": predictors | {"y": {"categories": outcomes}}}
    schema, random = Schema.model_validate(keys), np.random.default_rng(size)
    path = tmp_path_factory.mktemp("any") / "a.csv"

    def save(batches):
        with path.open("w", encoding="utf-8", newline="") as file:
            write_csv(file, schema, batches, 1)

    save([np.transpose([random.integers(spec.levels + spec.missing, size=size) for spec in schema.specs])])
    changes = {"data.test": path, "privacy.epsilon": epsilon, "hospitals.count": hospitals}
    release = record(scenario_for(path, keys, privacy={"noise_seed": 0}), changes).release
    codes = next(sample_batches(release, 200, 0, {}))
    save([codes])
    strict = {
        name: spec.model_copy(update={"other": None} if isinstance(spec, Category) else {"outside": "error"})
        for name, spec in schema.columns.items()
    }
    assert (schema.codes(read_table(path, strict)) == codes).all()


def places(tree, key=()):
    yield key
    for part, inner in (
        tree.items() if isinstance(tree, dict) else enumerate(tree) if isinstance(tree, list) else ()
    ):
        yield from places(inner, (*key, part))


FULL = copy.deepcopy(SCHEMA) | {"draft": {"noise_multiplier": 20, "delta": 1e-8}}
FULL["columns"]["age"] |= {"date": "age", "as_of": "2024-01-01", "outside": "clip", "blanks": ["0"]}
SECTIONS = {"privacy": {"epsilon": 1, "delta": 1e-6, "hospitals_per_patient": 2}, "hospitals": {"count": 2}}
scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | words
junk = scalars | st.lists(scalars, max_size=3) | st.dictionaries(words, scalars, max_size=2)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    patients(20).to_csv(path := tmp_path_factory.mktemp("small") / "a.csv", index=False)
    return path


@settings(max_examples=400)
@given(data=st.data(), value=junk)
def test_a_damaged_scenario_gives_a_plan_or_our_error(small, data, value):
    tree = branch = copy.deepcopy(scenario_for(small, FULL, **SECTIONS))
    tree["data"] |= {"encoding": "utf-8", "patient_id": "site"}
    tree["data"]["schema"]["draft"]["patient_id"] = "site"
    *parents, last = data.draw(st.sampled_from(list(places(tree))[1:]))
    for part in parents:
        branch = branch[part]
    branch[last] = value
    try:
        assert check(tree).startswith("No faults")
    except InputError as error:
        assert all(": " in fault for fault in str(error).splitlines())


@settings(max_examples=200)
@given(
    edits=st.lists(
        st.tuples(st.integers(0, 300), st.binary(max_size=3) | st.text(',;"\n\r.e-9', max_size=4)), max_size=4
    )
)
def test_a_damaged_table_gives_rows_or_our_error(small, edits):
    content, path = bytearray(small.read_bytes()), small.with_name("damaged.csv")
    for at, new in edits:
        content[at : at + 2] = new if isinstance(new, bytes) else new.encode()
    path.write_bytes(content)
    schema = Schema.model_validate(SCHEMA)
    try:
        codes = schema.codes(read_table(path, schema.columns))
        assert (codes < [spec.levels + spec.missing for spec in schema.specs]).all()
    except InputError as error:
        assert str(error).startswith(str(path))


@settings(max_examples=60)
@given(
    table=st.dictionaries(
        st.text(max_size=4) | words,
        st.lists(scalars | st.dates() | st.integers(-3, 12), min_size=1, max_size=3),
        min_size=1,
        max_size=3,
    ),
    outcomes=st.lists(words | st.integers(0, 2), min_size=1, max_size=3),
)
def test_any_draft_is_a_valid_scenario(tmp_path_factory, table, outcomes):
    folder, text = tmp_path_factory.mktemp("any"), io.StringIO()
    table = {name: cells for name, cells in table.items() if fold(name) != "outcome"} | {"outcome": outcomes}
    rows = ([cells[n % len(cells)] for cells in table.values()] for n in range(60))
    csv.writer(text).writerows([table, *rows])
    (folder / "a.csv").write_bytes(text.getvalue().encode())
    generator = noise.secure_generator("0")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(noise, "secure_generator", lambda: generator)
        try:
            init(folder / "a.csv", "outcome", folder / "a.yaml", epsilon=100)
        except InputError as error:
            assert str(error).startswith(str(folder / "a.csv"))
        else:
            assert load_scenario(folder / "a.yaml").data.table_schema.target == "outcome"
