"""The commands and the Python calls answer the good rows of a table, and say what is wrong with the rest."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

BAD, GOOD = [0, 3, 4], [1, 2, 5]


@pytest.fixture(scope="module")
def tables(quickstart, tmp_path_factory):
    """The same six patients, clean and with three ages that cannot be."""
    folder, clean = tmp_path_factory.mktemp("answers"), quickstart.sample(6, seed=0).set_axis(list("abcdef"))
    spoiled = clean.assign(age=np.where(np.isin(range(6), BAD), 413, clean.age))
    clean.to_csv(folder / "clean.csv", index=False)
    spoiled.to_csv(folder / "spoiled.csv", index=False)
    return clean, spoiled, folder


def test_python(quickstart, tables, caplog):
    clean, spoiled, _ = tables
    expected, found = quickstart.predict(clean), quickstart.predict(spoiled)
    assert list(expected) == ["row", "risk", "decision"]
    pd.testing.assert_frame_equal(found.iloc[GOOD, :3], expected.iloc[GOOD], check_dtype=False)
    assert found.row.tolist() == list(range(6))
    assert found.iloc[BAD][["risk", "decision"]].isna().all(axis=None)
    assert "patients, row 3, column 'age': '413' is outside" in found.fault["d"]
    assert "3 of the rows got no answer" in caplog.text
    assert_allclose(quickstart.predict_proba(spoiled)[:, 1], found.risk)
    explained = quickstart.explain(spoiled, k=1)
    assert_allclose(explained[["row", "risk", "decision"]], found[["row", "risk", "decision"]])
    assert explained.reason["d"] == found.fault["d"]
    words, clean_words = quickstart.describe(spoiled, k=1), quickstart.describe(clean, k=1)
    assert [words[row] for row in GOOD] == [clean_words[row] for row in GOOD]
    assert words[3].startswith("Patient 3: not assessed")


def test_the_commands(quickstart, tables, ppcf):
    clean, spoiled = tables[2] / "clean.csv", tables[2] / "spoiled.csv"
    code, printed, message = ppcf("predict", quickstart.folder, spoiled)
    lines, expected = printed.splitlines()[1:], ppcf("predict", quickstart.folder, clean)[1].splitlines()[1:]
    assert code == 2
    assert [lines[row] for row in BAD] == ["0,,", "3,,", "4,,"]
    assert_allclose(*(np.loadtxt([rows[n] for n in GOOD], delimiter=",") for rows in (lines, expected)))
    assert all(f"spoiled.csv, line {row + 2}, column 'age'" in message for row in BAD)
    code, printed, _ = ppcf("explain", quickstart.folder, spoiled, "--json", "-k", 1)
    records = list(map(json.loads, printed.splitlines()))
    assert (code, [record["row"] for record in records]) == (2, list(range(6)))
    assert [record["row"] for record in records if record["decision"] is None] == BAD
    assert list(records[0]) == list(records[1])
