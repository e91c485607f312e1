"""Large CSV, Parquet and Excel files read as a small CSV does, within stated limits."""

import datetime
import gzip
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from ppcf_fed.data.readers import arrow, delimited, excel, sheet, tables
from ppcf_fed.data.readers.tables import read_table
from ppcf_fed.data.schema import Category, Number
from ppcf_fed.errors import InputError

COLUMNS = {
    "born": Number(range=(1900, 2030), date="year"),
    "dose": Number(range=(0, 5000), decimals=3, missing=True),
    "pain": Category(categories=("None", "sévère")),
    "flag": Category(categories=("0", "1")),
}
FRAME = pd.DataFrame(
    {
        "Flag": [True, False],
        "born": [datetime.datetime(1980, 6, 16), datetime.datetime(1955, 1, 2, 8, 30)],
        "dose": [1.234, None],
        "pain": ["None", "sévère"],
    }
)
ROWS = [[1980, 1.234, 0, 1], [1955, np.nan, 1, 0]]


def outcome(path, columns):
    try:
        return np.nan_to_num(read_table(path, columns), nan=-1).tolist()
    except InputError as error:
        return str(error)


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        page = book.create_sheet(title)
        for row in rows:
            page.append(row)
    book.save(path)
    return path


@settings(max_examples=300)
@given(
    rows=st.lists(
        st.tuples(
            st.sampled_from(["1", "2.5", "", " 3", "N/A", '"4,5"', "1.234", "1e3", "inf", "x", '"7', "9999"]),
            st.sampled_from(["a", '"a"', ' "a"', '"a" ', '"b\nb"', "", "a,", '"a""']),
        ).map(",".join)
        | st.sampled_from(["1,a", "2.5,a", "", ",", "1"]),
        max_size=4,
    ),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    last=st.integers(0, 2),
    many=st.sampled_from([1, 2, 5000]),
)
def test_arrow_splits_as_the_csv_module_does(tmp_path_factory, rows, ending, last, many):
    path = tmp_path_factory.getbasetemp() / "either.csv"
    path.write_bytes((ending.join(["Title", "x,y", *rows]) + ending * last).encode())
    columns = {
        "x": Number(range=(0, 2000), missing=True),
        "y": Category(categories=("a", "b b"), missing=True),
    }
    expected = outcome(path, columns)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "_LARGE", 0)
        patch.setattr(arrow, "_MANY", many)
        assert outcome(path, columns) == expected


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_large_regular_file_takes_the_fast_way_and_keeps_its_lines(tmp_path, monkeypatch, ending):
    monkeypatch.setattr(delimited, "_Records", None)
    path, values = tmp_path / "large.csv", np.arange(80_000) / 16
    path.write_bytes(ending.join(["dose;x", *(f"{v:.4f};{v}" for v in values), ""]).encode())
    assert_array_equal(read_table(path, {"dose": COLUMNS["dose"]})[:, 0], values)
    assert "line 79987, column 'dose'" in outcome(path, {"dose": Number(range=(0, 4999))})


@pytest.mark.parametrize("dtypes", [{}, {"dose": "float32", "pain": "category", "Flag": "int8"}])
def test_parquet(tmp_path, dtypes):
    FRAME.astype(dtypes).assign(unused=[[1], [2]]).to_parquet(tmp_path / "a.parquet", row_group_size=1)
    assert_array_equal(read_table(tmp_path / "a.parquet", COLUMNS), ROWS)
    assert "a.parquet, row 2, column 'dose': is blank" in outcome(
        tmp_path / "a.parquet", {"dose": Number(range=(0, 9))}
    )
    assert "holds lists" in outcome(tmp_path / "a.parquet", {"unused": COLUMNS["dose"]})


def test_excel_with_a_title_gaps_and_another_sheet(tmp_path):
    first, second = FRAME.astype(object).where(FRAME.notna(), None).to_numpy().tolist()
    rows = [["Export"], [], list(FRAME), first, [], second]
    path = workbook(tmp_path / "a.xlsx", notes=[["pain", "how much it hurts"]], data=rows)
    assert_array_equal(read_table(path, COLUMNS), ROWS)
    assert "a.xlsx, sheet 'data', row 6, column 'dose'" in outcome(
        path, COLUMNS | {"dose": Number(range=(0, 9))}
    )
    assert "'a' and 'b' both have the columns" in outcome(workbook(path, a=rows, b=rows), COLUMNS)
    typed = workbook(path, a=[["dose"], ["1,234"]])
    assert "could mean" in outcome(typed, {"dose": COLUMNS["dose"]})


def test_an_excel_error_is_a_fault_as_in_a_csv(tmp_path):
    path, columns = tmp_path / "a.xlsx", {"dose": COLUMNS["dose"]}
    assert "row 3, column 'dose': '#DIV/0!' is not" in outcome(
        workbook(path, a=[["dose"], [1], ["#DIV/0!"]]), columns
    )
    assert outcome(workbook(path, a=[["dose"], [1], ["#N/A"]]), columns) == [[1], [-1]]


def zipped(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("export/a.csv", FRAME.to_csv())
        archive.writestr("__MACOSX/export/._a.csv", "x")


NUMERIC = FRAME.astype({"Flag": float})
WRITERS = {
    "txt": lambda path: FRAME.to_csv(path, sep="\t", encoding="utf-16"),
    "csv.gz": FRAME.to_csv,
    "zip": zipped,
    "dta": lambda path: FRAME.astype({"dose": "float32"}).to_stata(path, version=118),
    "dta.gz": lambda path: FRAME.astype({"pain": "category"}).to_stata(path, version=118),
    "sav": lambda path: pyreadstat.write_sav(NUMERIC, path),
    "xpt": lambda path: pyreadstat.write_xport(NUMERIC, path),
    "xlsx": FRAME.to_excel,
    "parquet": FRAME.to_parquet,
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_format_gives_the_same_rows(tmp_path, suffix):
    WRITERS[suffix](path := tmp_path / f"a.{suffix}")
    assert_array_equal(read_table(path, COLUMNS), ROWS)
    assert "dose" in tables.open_sheet(path, ["pain"], published=True).names


def test_a_schema_may_list_a_statistical_files_labels_or_its_codes(tmp_path):
    labels = {"sex": {1: "man", 2: "woman"}, "age": {80: "80 or over", 99: "Refused"}}
    frame = pd.DataFrame({"sex": [2.0, 1.0, None], "age": [80.0, 99.0, 30.0]})
    pyreadstat.write_sav(frame, path := tmp_path / "a.sav", variable_value_labels=labels)
    for names in ("man", "woman"), ("1", "2"):
        columns = {
            "sex": Category(categories=names, missing=True),
            "age": Number(range=(0, 120), blanks=("refused",)),
        }
        assert outcome(path, columns) == [[1, 80], [0, -1], [-1, 30]]


@pytest.mark.parametrize("repeats", [1, 20_000])
def test_bytes_of_another_encoding_matter_only_where_they_are_read(tmp_path, repeats):
    pd.concat([FRAME.assign(prénom="José")] * repeats).to_csv(path := tmp_path / "a.csv", encoding="cp1252")
    assert outcome(path, {"flag": COLUMNS["flag"]}) == [[1], [0]] * repeats
    lumped = Category(categories=("None", "sévère", "other"), other="other")
    assert "line 3: not text in the UTF-8 encoding" in outcome(path, {"pain": lumped})
    assert "line 1: not text in the UTF-8 encoding" in outcome(path, {"prénom": lumped})


def test_a_long_note_is_no_open_quote(tmp_path):
    (path := tmp_path / "a.csv").write_text(f'note,flag\n"{"long, " * 30_000}",1\n')
    assert outcome(path, {"flag": COLUMNS["flag"]}) == [[1]]


def test_another_encoding_is_named_not_guessed(tmp_path):
    FRAME.to_csv(path := tmp_path / "a.csv", encoding="cp1252")
    assert "`data.encoding`" in outcome(path, COLUMNS)
    assert_array_equal(read_table(path, COLUMNS, "cp1252"), ROWS)
    with pytest.raises(InputError, match="'klingon' is no encoding"):
        read_table(path, COLUMNS, "klingon")


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "csv.gz", "zip", "dta", "sav", "xpt"])
def test_a_damaged_file_gives_our_error_or_rows(tmp_path, suffix):
    path, random = tmp_path / f"a.{suffix}", np.random.default_rng(0)
    WRITERS[suffix](path)
    whole, refused = np.fromfile(path, np.uint8), 0
    for _ in range(60):
        damaged = whole.copy()
        damaged[random.integers(4, len(whole) - 4, 4)] = random.integers(256, size=4)
        damaged.tofile(path)
        refused += isinstance(outcome(path, COLUMNS), str)
    assert refused > 5


def test_limits(tmp_path, monkeypatch):
    path = tmp_path / "a"
    with path.open("wb") as file:
        file.truncate(tables.MAX_BYTES + 1)
    assert "too large" in outcome(path, COLUMNS)
    path.write_text("x," * sheet.MAX_FIELDS + "dose")
    assert "over 20,000 columns" in outcome(path, COLUMNS)
    path.write_text("dose\n" + "1," * delimited.MAX_LINE * 2)
    assert "a line has over" in outcome(path, COLUMNS)
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = "dose"
    book.save(path)
    assert "reaches cell XFD1048576" in outcome(path, COLUMNS)
    monkeypatch.setattr(excel, "MAX_UNPACKED", 100)
    assert "once unpacked" in outcome(path, COLUMNS)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a.csv", "dose\n1\n")
        archive.writestr("b.csv", "dose\n1\n")
    assert "an archive of several files" in outcome(path, COLUMNS)
    pq.write_table(pa.table({"dose": [1, 2, 3]}), path)
    monkeypatch.setattr(sheet, "MAX_ROWS", 2)
    assert "over the limit of 2 rows" in outcome(path, COLUMNS)
    path.write_bytes(gzip.compress(b"dose\n" * 1000))
    monkeypatch.setattr(tables, "MAX_BYTES", 1000)
    assert "over 1,000 bytes once unpacked" in outcome(path, COLUMNS)


def test_a_small_file_is_read_without_the_large_libraries(tmp_path):
    (tmp_path / "a.csv").write_text("x\n1\n")
    script = f"""
import pathlib, sys, ppcf_fed.release.frames
import ppcf_fed.data.readers.tables as tables, ppcf_fed.data.schema as schema
tables.read_table(pathlib.Path({str(tmp_path / "a.csv")!r}), dict(x=schema.Number(range=(0, 1))))
print(sorted(sys.modules.keys() & ["pandas", "pyarrow", "torch"]))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
