"""A table reads the same however it was saved, or is refused with the place and the remedy."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from ppcf_fed.data.readers.tables import read_each, read_frame, read_records, read_table
from ppcf_fed.data.schema import Category, Number
from ppcf_fed.errors import InputError

NAN = np.nan
COLUMNS = {
    "age": Number(range=(20, 80), decimals=0),
    "pain": Category(categories=("None", "NA", "sévère, acute")),
    "flag": Category(categories=("0", "1")),
    "waist_cm": Number(range=(50, 180), decimals=1, missing=True),
}
HEADER = "age,pain,flag,waist_cm\n"
ROWS = [[25, 0, 1, 101.5], [54, 1, 0, NAN]]
GAIN = Number(range=(0, 2_000_000), decimals=0, missing=True)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "patients.csv"

    def read(content, columns=COLUMNS):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, columns)

    return read


@pytest.fixture
def read_column(read):
    def read_column(cells, column, separator=","):
        lines = [f"x{separator}id\n", *(f'"{cell}"{separator}7\n' for cell in cells)]
        return read("".join(lines), {"x": column, "id": GAIN})[:, 0]

    return read_column


def refusal(function, *arguments):
    with pytest.raises(InputError) as caught:
        function(*arguments)
    return str(caught.value)


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(
    rows=st.lists(
        st.tuples(
            st.integers(20, 80), st.integers(0, 2), st.integers(0, 1), st.none() | st.integers(500, 1800)
        ),
        max_size=4,
    ),
    order=st.permutations(range(4)),
    separator=st.sampled_from(",;\t|"),
    mark=st.sampled_from(".,"),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    case=st.sampled_from([str, str.upper, str.title]),
    blank=st.sampled_from(["", "N/A", "?", "NULL", "nan"]),
    quirks=st.sets(
        st.sampled_from(["bom", "sep", "title", "spaces", "quotes", "gaps", "trail", "1.0", "eof"])
    ),
)
def test_every_spelling_reads_the_same(read, rows, order, separator, mark, ending, case, blank, quirks):
    def line(cells):
        cells = [case(cells[index]) for index in order]
        cells = [f'"{cell}"' if "quotes" in quirks or separator in cell else cell for cell in cells]
        cells = [f" {cell} " if "spaces" in quirks else cell for cell in cells]
        return separator.join(cells) + separator * ("trail" in quirks)

    zero = f"{mark}0" * ("1.0" in quirks)
    lines = [f"sep={separator}"] * ("sep" in quirks) + ["Patients, by age", ""] * ("title" in quirks)
    lines.append(line(list(COLUMNS)))
    for age, pain, flag, waist in rows:
        written = blank if waist is None else f"{waist // 10}{mark}{waist % 10}"
        lines.append(line([f"{age}{zero}", COLUMNS["pain"].categories[pain], f"{flag}{zero}", written]))
        lines += ["", separator * 3, "  "] * ("gaps" in quirks)
    text = "\ufeff" * ("bom" in quirks) + ending.join(lines) + ending * ("eof" not in quirks)
    expected = [[*row[:3], NAN if row[3] is None else row[3] / 10] for row in rows]
    assert_array_equal(read(text), np.reshape(expected, (-1, 4)))


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "25,None,1,101.5,\n54,NA,0,,\n",
        HEADER + "25,None,1,101.5\n,,,\n54,NA,0,\n",
        "age,pain,flag,waist_cm,,\n25,None,1,101.5\n54,NA,0,\n",
        "waist_cm,age,pain,flag\n101.5,25,None,1,\n,54,NA,0\n",
        "Age,Pain,Flag,Waist CM\n25,None,TRUE,101.5\n54,NA,FALSE,-\n",
        ',age,"two\nlines",pain,flag,waist_cm\n0,25,5\'10",None,1,101.5\n1,54,"a\n""b""",NA,0,\n',
        HEADER + "\uff12\uff15,'None,01,1.015E2\n\u200b54\u00a0,na,0,#N/A\n",
    ],
)
def test_other_habits_read_the_same(read, text):
    assert_array_equal(read(text), ROWS)


@pytest.mark.parametrize("text", [HEADER, HEADER.strip(), HEADER + "\n,,,\n"])
def test_a_header_alone_is_no_rows(read, text):
    assert read(text).shape == (0, 4)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", ": no header row. Start with a line that names age, pain, flag, waist_cm"),
        ("25,None,1,101.5\n", ": no header row"),
        (
            HEADER + "25,NA,1,99\n54,NA,0",
            ", line 3: has 3 of the header's 4 fields, and ends before column 'waist_cm'",
        ),
        (HEADER + "25,NA,1,101,5\n", ", line 2: has 5 fields, but the header has 4. Put quotes"),
        (HEADER + "25,NA,1,99\n54,NA,0,1,\n", ", line 3: has 5 fields, but line 2 has 4"),
        (HEADER + '25,NA,1,"99\n54,NA,0,99\n', ", line 2: a quote is left open"),
        ("n," + HEADER + '"a,25,NA,1,99\n"b,54,NA,0,99\n', ", line 2: a quote is left open"),
        (HEADER + "19,NA,1,99\n", ", line 2, column 'age': '19' is outside the schema's range, 20 to 80"),
        (HEADER + ",NA,1,99\n", ", line 2, column 'age': is blank. Fill it in"),
        (HEADER + "?,NA,1,99\n", ", line 2, column 'age': '?' counts as blank"),
        (
            HEADER + "25,Non,1,99\n",
            ", line 2, column 'pain': 'Non' is not among the declared categories. Did you mean 'None'?",
        ),
        (
            "age,pain,flag,waist\n",
            ", line 1: there is no column 'waist_cm'. Add it, or rename one to it. Did you mean 'waist'?",
        ),
        ("AGE," + HEADER, ", line 1: the column 'age' appears 2 times"),
        (
            (HEADER + "25,sévère,1,99\n").encode("cp1252"),
            ", line 2: not text in the UTF-8 encoding. Save it as 'CSV UTF-8'",
        ),
        (HEADER.encode("utf-16-le"), ", line 1: not text in the UTF-8 encoding"),
    ],
)
def test_a_fault_names_the_file_the_place_and_the_remedy(read, content, message):
    assert f"patients.csv{message}" in refusal(read, content)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("between", "line"), [("", 4), ('\n"two\nlines",25,NA,1,99\n,,,,\n', 8)])
def test_lines_are_counted_as_an_editor_counts_them(read, ending, between, line):
    text = f"Export\n\nnote,{HEADER}{between}x,25,NA,2,99\n".replace("\n", ending)
    assert f"line {line}, column 'flag'" in refusal(read, text)


def test_every_column_is_reported_and_long_lists_are_cut(read):
    faults = refusal(read, "age,pain,flag,waist\n" + "5,NA,1,\n" * 17 + "25,NA,7,\n25\n").splitlines()
    assert len(faults) == 14
    assert "no column 'waist_cm'" in faults[0]
    assert "column 'age': and 7 more faults" in faults[12]
    assert "line 19, column 'flag'" in faults[13]
    assert "line 20: has 1 of the header's 4 fields" in faults[1]


def test_a_long_irregular_file_keeps_its_rows_in_order(read):
    assert_array_equal(read("x\n\n" + "".join(f"{n}\n" for n in range(1000)), {"x": GAIN})[:, 0], range(1000))


@pytest.mark.parametrize("name", ["absent.csv", "."])
def test_a_path_that_is_no_file(tmp_path, name):
    message = refusal(read_table, tmp_path / name, COLUMNS)
    assert message.startswith(str(tmp_path / name))
    assert message.endswith("Check the path.")


@pytest.mark.parametrize(("cell", "separator"), [("15.024", ","), ("15.024", ";"), ("15,024", ";")])
def test_what_may_be_thousands_is_not_guessed(read_column, cell, separator):
    assert f"line 3, column 'x': '{cell}' could mean 15.024 or 15024" in refusal(
        read_column, ["0", cell], GAIN, separator
    )
    assert_array_equal(read_column([cell + "0"], GAIN, separator), [15.024])


@pytest.mark.parametrize("beside", ["2.5", "2,5", "7"])
@pytest.mark.parametrize(
    ("cell", "separator", "keys", "value"),
    [
        ("1,234", ";", {"range": (0, 9)}, 1.234),
        ("1.234", ",", {"range": (0, 5000), "decimals": 3}, 1.234),
        ("1.234", "\t", {"range": (0, 5000), "decimals": 3}, 1.234),
        ("1,234", ";", {"range": (0, 5000), "decimals": 3}, 1.234),
        ("1.234", ",", {"range": (0, 5000)}, 1.234),
        ("1,234", ",", {"range": (0, 5000), "decimals": 0}, 1234),
        ("1.234", ";", {"range": (2, 5000)}, 1234),
        ("1,234", "\t", {"range": (2, 5000)}, 1234),
        ("1.234", ",", {"range": (0, 5000), "decimal_mark": ","}, 1234),
        ("1.234", ";", {"range": (0, 5000), "decimal_mark": "."}, 1.234),
        ("1.234", ",", {"range": (2, 5000)}, None),
        ("1,234", ",", {"range": (0, 5000), "decimals": 2}, None),
        ("1.234", ";", {"range": (0, 5000), "decimals": 2}, None),
    ],
)
def test_the_schema_settles_the_decimal_mark_and_no_other_cell_does(
    read_column, beside, cell, separator, keys, value
):
    if value is None:
        assert "could mean 1.234 or 1234" in refusal(read_column, [cell, beside], Number(**keys), separator)
    else:
        assert read_column([cell, beside], Number(**keys), separator)[0] == value


@pytest.mark.parametrize(
    ("cell", "unit", "value"),
    [
        ("<5", None, 4.9),
        ("> 60", None, 60.1),
        ("<=5", None, 5),
        ("≥ 60 mL/min", "ml/min", 60),
        (">9000", None, 9000),
        ("<0.01", None, 0.01),
        ("35%", "%", 35),
        ("35,5\u00a0%", "%", 35.5),
        ("80.1 KG", "kg", 80.1),
        ("31 kg/m^2", "kg/m²", 31),
        ("7 ug/L", "µg/l", 7),
        ("$1,200.50", "$", 1200.5),
    ],
)
def test_numbers_as_laboratories_export_them(read_column, cell, unit, value):
    assert read_column([cell], Number(range=(0, 9000), decimals=1, unit=unit)) == [value]


@pytest.mark.parametrize("cell", ["176 lb", "80 g", "80 kg/m2", "80%", "$80", "80 kg (clothed)"])
def test_another_unit_is_never_taken_for_the_schemas(read_column, cell):
    column = Number(range=(0, 500), unit="kg", text="blank", outside="clip")
    assert f"{cell!r} is not in the schema's unit, kg" in refusal(read_column, [cell], column)


def test_thousands_that_can_mean_nothing_else(read_column):
    cells = ["15024", "15 024", "15\u202f024", "15'024", "15,024.5", "15.024,5", "1,015,024"]
    assert_array_equal(read_column(cells, GAIN), [15024] * 4 + [15024.5] * 2 + [1015024])


@pytest.mark.parametrize(
    "cell", ["inf", "12 kg", "35%", "<", "5-7", "120/80", "1,2,3", "1 2", "1_0", "5²", "0x10", "#DIV/0!"]
)
def test_what_is_not_a_number_is_not_a_blank_either(read_column, cell):
    assert f"{cell!r} is not a number" in refusal(read_column, [cell], GAIN)


def test_a_declared_category_is_never_a_blank(read_column):
    column = Category(categories=("None", "NA", "?"), missing=True)
    assert_array_equal(read_column(["None", "na", "?", "", "null"], column), [0, 1, 2, NAN, NAN])


def test_similar_categories_are_kept_apart(read_column):
    column = Category(categories=("ab", "AB", "1", "1000", "12345678901234567"))
    assert_array_equal(read_column(["AB", "ab", "1.0"], column), [1, 0, 2])
    assert "could mean 'ab' or 'AB'" in refusal(read_column, ["Ab"], column)
    assert "could mean '1' or '1000'" in refusal(read_column, ["1,000"], column)
    assert "not among" in refusal(read_column, ["12345678901234568"], column)


@pytest.fixture
def frame():
    cells = {"waist_cm": [101.5, None], "flag": [1, 0], "pain": ["None", "NA"], "age": [25, 54], 0: [[], {}]}
    return pd.DataFrame(cells, index=[7, 7])


@pytest.mark.parametrize(
    "dtypes",
    [
        {},
        dict.fromkeys(COLUMNS, "category"),
        dict.fromkeys(COLUMNS, object),
        dict.fromkeys(COLUMNS, "string"),
        {"age": "Int64", "flag": "boolean", "waist_cm": "Float64"},
        {"age": "uint8", "flag": bool, "waist_cm": "float32"},
        {"flag": float, "waist_cm": "float16"},
    ],
)
def test_frames_of_any_dtype(frame, dtypes):
    frame = frame.astype(dtypes)
    before = frame.copy()
    assert_array_equal(read_frame(frame, COLUMNS), ROWS)
    assert_array_equal(read_frame(pd.concat([frame] * 30), COLUMNS), ROWS * 30)
    assert read_frame(frame.iloc[:0], COLUMNS).shape == (0, 4)
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize("dtype", ["float32", "Float32", "float64"])
def test_a_frames_numbers_are_taken_as_they_print(dtype):
    frame = pd.DataFrame({"x": [0.1, None], "gain": [15.024, 0]}, dtype=dtype)
    columns = {"x": Number(range=(0, 0.1), missing=True), "gain": GAIN}
    assert_array_equal(read_frame(frame, columns), [[0.1, 15.024], [NAN, 0]])


@pytest.mark.parametrize(
    ("cell", "message"),
    [(None, "is blank"), ([54], "'[54]' is not a number"), (np.inf, "'inf' is not a number")],
)
def test_a_frames_faults_are_placed_by_position(frame, cell, message):
    frame["age"] = [25, cell]
    assert f"patients, row 1, column 'age': {message}" in refusal(read_frame, frame, COLUMNS)


def test_what_is_no_table_of_patients(frame):
    assert "expected a pandas DataFrame or a file's path, not list" in refusal(read_frame, [], COLUMNS)
    assert "there is no column 'age'" in refusal(read_frame, pd.DataFrame(), COLUMNS)
    assert "'age' appears 2 times" in refusal(read_frame, frame[["age", *COLUMNS]], COLUMNS)


def test_records_read_as_a_frame_does():
    first = {"Waist CM": 101.5, "FLAG": True, "pain": "none", "age": "25", "note": []}
    assert_array_equal(read_records([first, {"age": 54.0, "pain": "NA", "flag": 0}], COLUMNS), ROWS)
    assert read_records([], COLUMNS).shape == (0, 4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"age": None}, "row 1, column 'age': is blank"),
        ({"age": [54]}, "row 1, column 'age': '[54]' is not a number"),
        ({"AGE": 54}, "row 1: the column 'age' appears 2 times"),
        (dict.fromkeys(map(str, range(2000))), "over 1,000 different keys"),
        ({"wiast_cm": 90}, "row 1: there is no column 'waist_cm'"),
    ],
)
def test_a_records_faults_are_placed(change, message):
    patient = {"age": 54, "pain": "NA", "flag": 0}
    assert message in refusal(read_records, [patient, patient | change], COLUMNS)


def test_a_number_outside_its_range_is_clipped_or_blank_only_if_asked(read_column):
    clipped, blanked = (Number(range=(10, 300), decimals=0, outside=way) for way in ("clip", "blank"))
    values = read_column(["5", "20", "400"], clipped)
    assert_array_equal(values, [5, 20, 400])  # the patient's own, until a model reads it
    assert_array_equal(clipped.values(clipped.codes(values)), [10, 20, 300])
    assert_array_equal(read_column(["5", "20", "999"], blanked), [NAN, 20, NAN])
    assert "could mean 12.5 or 12500" in refusal(read_column, ["80", "12.500"], clipped, ";")
    assert "'12,500' is far outside" in refusal(read_column, ["80", "12,500"], clipped)
    assert_array_equal(
        read_column(["12.500", "Unknown"], clipped.model_copy(update={"missing": True})), [12.5, NAN]
    )
    assert "over 15 digits" in refusal(read_column, ["1e999"], clipped)


def test_a_columns_own_blanks(read_column):
    column = Number(range=(0, 500), blanks=("0", "not done"))
    assert_array_equal(read_column(["0.0", "Not done", "7"], column), [NAN, NAN, 7])


def test_undeclared_categories_are_other_only_if_asked(read_column):
    column = Category(categories=("a", "rest"), other="rest", missing=True)
    assert_array_equal(read_column(["A", "zebra", "N/A"], column), [0, 1, NAN])


AGE = Number(range=(0, 110), date="age", as_of="2024-06-15", outside="clip")


@pytest.mark.parametrize(
    "cell",
    [
        "1980-06-16",
        "1980/6/16 08:30:00",
        "1980-06-16T08:30Z",
        "19800616",
        "16.06.1980",
        "6/16/1980 8:30 AM",
        "16 June 1980",
        "16-JUN-1980",
        "16JUN1980:00:00:00",
        "Jun 16, 1980",
        "07/08/1980",
    ],
)
def test_dates_are_ages_or_years(read_column, cell):
    assert_array_equal(read_column([cell, "1980-06-15", "43"], AGE), [43, 44, 43])
    assert_array_equal(read_column([cell], Number(range=(1900, 2030), date="year")), [1980])


def test_a_date_that_is_in_doubt_is_not_guessed(read_column):
    assert "could mean 1980-12-01 or 1980-01-12" in refusal(read_column, ["01/12/1980", "25/12/1980"], AGE)
    assert_array_equal(
        read_column(["01/12/1980"], AGE.model_copy(update={"date_order": "month-first"})), [44]
    )
    for cell in "16/06/80", "29388", "1980-02-30":
        assert "is not a date" in refusal(read_column, [cell], AGE)


def lumped(*names):
    return {"x": Category(categories=(*names, "other"), other="other")}


@pytest.mark.parametrize(
    ("cell", "meant", "beside"),
    [
        ("F", "Female", "Male"),
        ("Female", "F", "M"),
        ("Self employed", "Self-employed", "Private"),
        ("yes", "TRUE", "FALSE"),
        ("N", "no", "yes"),
        ("Y", "1", "0"),
    ],
)
def test_another_word_for_a_category_is_that_category(cell, meant, beside):
    assert read_records([{"x": cell}], lumped(beside, meant)).tolist() == [[1]]


@pytest.mark.parametrize(
    ("cell", "like", "beside"),
    [("Neurology", "Nephrology", "Surgery"), ("Femal", "Female", "Male"), ("1", "Yes", "No")],
)
def test_what_training_takes_for_other_prediction_does_and_tells(tmp_path, caplog, cell, like, beside):
    columns, path = lumped(beside, like), tmp_path / "a.csv"
    path.write_text(f"x\n{cell}\n")
    assert read_table(path, columns, training=True).tolist() == [[2]]
    assert not caplog.messages
    assert read_table(path, columns).tolist() == [[2]]
    assert f"{cell!r} in line 2 counts as 'other'. If it means {like!r}" in caplog.text


CODES = Category(
    categories=("250.8", "038", "428", "250.x", "250.8x", "V58.x", "38.x", "other"),
    prefixes={"250": "250.x", "250.8": "250.8x", "V58": "V58.x", "38.": "38.x"},
    other="other",
    missing=True,
)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx", None])
def test_a_code_falls_to_its_longest_prefix_and_stays_text(tmp_path, suffix):
    meant = {"250.8": "250.8", "250.80": "250.8x", "250.83": "250.8x", "250.01": "250.x", "250": "250.x"}
    meant |= {"038": "038", "38": "38.x", "38.9": "38.x", "382": "other", "v58.1": "V58.x", "E11": "other"}
    frame, path = pd.DataFrame({"x": list(meant)}), tmp_path / f"a.{suffix}"
    if suffix:
        getattr(frame, f"to_{suffix.replace('xlsx', 'excel')}")(path, index=False)
    rows = read_table(path, {"x": CODES}) if suffix else read_frame(frame, {"x": CODES})
    assert [CODES.categories[int(at)] for at in rows[:, 0]] == list(meant.values())


@pytest.mark.parametrize("repeats", [1, 30])
def test_a_code_that_pandas_made_a_float(repeats):
    rows = read_frame(pd.DataFrame({"x": [428, 250.83, None] * repeats}), {"x": CODES})
    assert_array_equal(rows[:3, 0], [2, 4, NAN])


@pytest.mark.parametrize(
    ("cell", "declared"),
    [
        ("I21.9", "I21.4"),
        ("Stage III", "Stage II"),
        ("IIIb", "IIIa"),
        ("Hepatitis C", "Hepatitis B"),
        ("AB-", "AB+"),
        ("AB", "A"),
        ("0", "1"),
        ("N", "no"),
        ("Never_worked", "Private"),
    ],
)
def test_a_category_that_differs_on_purpose_is_other(cell, declared):
    assert read_records([{"x": cell}], lumped(declared)).tolist() == [[1]]


def test_text_among_numbers_is_blank_if_asked_unless_it_holds_a_patients_measurement(tmp_path, caplog):
    (path := tmp_path / "a.csv").write_text("x,born\n12 kg,1980-02-30\nV58,1980-02-03\n7,?\n")
    columns = {
        "x": Number(range=(0, 5000), text="blank"),
        "born": Number(range=(1900, 2030), date="year", text="blank"),
    }
    assert_array_equal(read_table(path, columns, training=True), [[NAN, NAN], [NAN, 1980], [7, NAN]])
    assert "column 'x': text counts as blank in 2 of the rows, such as '12 kg' in line 2" in caplog.text
    rows, faults = read_each(path, columns)
    assert_array_equal(rows, [[NAN, 1980], [7, NAN]])
    assert "'12 kg' is not a number" in faults[0]
    assert "in 1 of the rows, such as 'V58' in line 3" in caplog.text
    assert "is not a number" in refusal(partial(read_table, training=True), path, {"x": GAIN})


def test_much_clipping_is_told(tmp_path, caplog):
    (path := tmp_path / "a.csv").write_text("x,y\n1,1\n2,2\n30,3\n")
    read_table(path, dict.fromkeys("xy", Number(range=(0, 10), outside="clip")), training=True)
    assert caplog.messages == [f"{path}, column 'x': 33% is outside the range. Put in the known one."]
