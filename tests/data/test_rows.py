"""One bad row costs that row, and no row changes how another is read."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from ppcf_fed.data.readers import delimited
from ppcf_fed.data.readers.tables import open_sheet, read_each, read_sheet, read_table
from ppcf_fed.data.schema import Category, Number
from ppcf_fed.errors import InputError

NAN = np.nan
STRICT = {
    "sex": Category(categories=("f", "m")),
    "age": Number(range=(20, 100), decimals=0, unit="years"),
    "ejection": Number(range=(0, 1), decimals=2, missing=True),
}
LOOSE = {"outside": "clip", "text": "blank"}
DRAFTED = {
    "sex": Category(categories=("f", "m", "other"), other="other", missing=True),
    "age": Number(range=(20, 100), decimals=0, unit="years", **LOOSE),
    "ejection": Number(range=(0, 1), decimals=2, **LOOSE),
}
HEADER = "id,sex,age,ejection"


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("rows") / "a.csv"

    def table(*lines, header=HEADER):
        path.write_bytes("\n".join([header, *lines]).encode(errors="surrogateescape"))
        return path

    return table


@pytest.mark.parametrize("columns", [STRICT, DRAFTED], ids=["strict", "drafted"])
@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ("2,f,413,0.3", "column 'age': '413' is"),
        ("2,f,-5,0.3", "column 'age': '-5' is"),
        ("2,f,50,25", "column 'ejection': '25' is"),
        ("2,f,50,999", "column 'ejection': '999' is"),
        ("2,f,50,25%", "'25%' is not a number"),
        ("2,f,50", "has 3 of the header's 4 fields"),
        ("2,f,50,0,3", "has 5 fields"),
        ("2,f,50,0,", "has 5 fields"),
        ('2,"f"x,50,0.3', "a quote is left open or misplaced"),
        ("2,f\udce9,50,0.3", "not text in the UTF-8 encoding"),
        ("Number,Sex at birth,Age (years),LVEF", "looks like a row of labels"),
        (",,years,fraction", "looks like a row of labels"),
        (",,years,-", "looks like a row of labels"),
        (HEADER, "looks like a row of labels"),
        (",Total,110,", "looks like a row of totals"),
        ("Mean,,55,0.4", "looks like a row of totals"),
    ],
    ids=ascii,
)
def test_a_bad_row_keeps_its_number_and_has_one_fault(table, columns, line, fault):
    rows, faults = read_each(table("1,f,50,0.25", line, "3,m,60,"), columns)
    assert_array_equal(rows, [[0, 50, 0.25], [1, 60, NAN]])
    assert list(faults) == [1]
    assert "a.csv, line 3" in faults[1]
    assert fault in faults[1]
    assert "\n" not in faults[1]


def test_a_rare_patient_is_no_row_of_labels_or_totals(table):
    columns = DRAFTED | {"id": DRAFTED["sex"]}
    assert not read_each(table("Total,rare,50,0.2", "rare,rare,,", "rare,rare,pending,0.2"), columns)[1]


def test_training_names_a_row_of_labels_once(table):
    with pytest.raises(InputError, match=r"^[^\n]*line 2: looks like a row of labels[^\n]*$"):
        read_table(table("No.,Sex at birth,Age (years),LVEF", "1,f,50,0.2"), STRICT, training=True)


@pytest.mark.parametrize("lines", [["1,f,413,", "2,x,50,"], ["1,f,50,", '2,"f,50,', "3,m,50,"]])
def test_no_usable_row_or_a_quote_that_swallows_rows_refuses_the_file(table, lines):
    with pytest.raises(InputError, match="line 3"):
        read_each(table(*lines), STRICT)


@pytest.mark.parametrize(
    ("keys", "near", "far"),
    [
        ({"range": (20, 100), "decimals": 0}, ["104", "17"], ["413", "0.4"]),
        ({"range": (0, 5), "decimals": 0}, ["21"], ["99", "-1"]),
        ({"range": (-10, 10), "decimals": 1}, ["-25"], ["-999"]),
        ({"range": (0, 5000), "plausible": (0, 1e6)}, ["400000"], ["9999999"]),
    ],
)
def test_only_training_clips_a_value_that_is_far_outside(table, keys, near, far):
    path, columns = table(*near, *far, header="x"), {"x": Number(**keys, outside="clip")}
    rows, faults = read_each(path, columns)
    assert rows[:, 0].tolist() == list(map(float, near))
    assert ["is far outside" in fault for fault in faults.values()] == [True] * len(far)
    assert len(read_table(path, columns, training=True)) == len(near + far)


def test_a_column_that_may_be_blank_may_be_absent(table, caplog):
    path = table("f,50", header="sex,age")
    assert_array_equal(read_table(path, STRICT), [[0, 50, NAN]])
    assert "there is no column 'ejection', so it is blank in every row" in caplog.text
    with pytest.raises(InputError, match="there is no column 'ejection'"):
        read_sheet(open_sheet(path, STRICT), STRICT, needed=["ejection"])
    with pytest.raises(InputError, match="Did you mean 'ejecton'"):
        read_table(table("f,50,0.2", header="sex,age,ejecton"), STRICT)
    with pytest.raises(InputError, match="there is no column 'age'"):
        read_table(table("f", header="sex"), DRAFTED)


def test_a_lenient_reading_clips_blanks_or_leaves_out(table, caplog):
    path = table("1,f,413,high", "2,x,50,0.2", "3,m,,0.2", "4,m", "5,m,60,0.5")
    assert_array_equal(read_table(path, STRICT, lenient=True), [[0, 413, NAN], [1, 60, 0.5]])
    assert "3 of the rows are left out" in caplog.text
    assert "line 3, column 'sex'" in caplog.text


CELLS = st.sampled_from(
    ["f", "m", "50", "0.5", '"0,5"', "1.234", '"1,234"', "", "x", "<5", "Total", "5 kg", "9999"]
)


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(
    lines=st.lists(st.lists(CELLS, min_size=2, max_size=4).map(",".join), max_size=5),
    columns=st.sampled_from([STRICT, DRAFTED, DRAFTED | {"age": Number(range=(0, 5000), decimals=2)}]),
)
def test_a_lenient_reading_of_a_table_is_that_of_each_row_alone(table, lines, columns):
    def read(*lines):
        return read_table(table(*lines, header="sex,age,ejection"), columns, lenient=True)

    assert_array_equal(read(*lines), np.concatenate([read(), *map(read, lines)]))


@pytest.mark.parametrize("odd", ['f,"5"0,0.5', "f,50,0.5\0"], ids=["misplaced quote", "NUL"])
@pytest.mark.parametrize("other", ["m,60", "m,60,\N{EM DASH}"])
@pytest.mark.parametrize("large", [0, 10**6])
def test_one_patients_line_does_not_decide_whether_anothers_odd_line_is_kept(
    table, monkeypatch, odd, other, large
):
    def read(*lines):
        return read_table(table(*lines, header="sex,age,ejection"), DRAFTED, lenient=True)

    monkeypatch.setattr(delimited, "_LARGE", large)
    rest = [odd, *["f,40,0.4"] * 200]
    assert_array_equal(read(*rest, other), np.concatenate([read(*rest), read(other)]))
