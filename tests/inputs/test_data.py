import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from niic.errors import InputError
from niic.inputs import data
from niic.inputs.data import SAMPLE_LINES
from niic.inputs.settings import Settings
from niic.limits import MAX_DATA_BYTES

CLEAN = "1.5 -2.25 1000.0\n2.5 3.125 0.5\n3.5 4.0 7.0\n"
VALUES = [[1.5, -2.25, 1000.0], [2.5, 3.125, 0.5], [3.5, 4.0, 7.0]]
COMMAS = CLEAN.replace(" ", ",")


def load(folder, text, **keys):
    path = folder / "xy.dat"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return data.read(Settings.from_keywords(data_file=path, **keys))


SAME = {
    "clean": CLEAN,
    "header": "x y1 err\n" + CLEAN,
    "header with spaces": "time (d),radial velocity,error 1\n" + COMMAS,
    "titles": "Run 7 of 2024\nObserved on 2024-01-05\n\nx y z\n" + CLEAN,
    "title as wide as the table": "Table 2 results\nx y z\n" + CLEAN,
    "title that starts with a number": "51 Pegasi radial velocities\n" + CLEAN,
    "padded title": "My data,,\n,,\nx,y,z\n" + COMMAS + ",,\n",
    "units and a rule": "x y z\n(d) (m/s) (m/s)\n--- --- ---\n" + CLEAN,
    "comments": "# 1 2 3\n" + CLEAN.replace("\n", " # why\n#\n"),
    "rows commented out": "#1.5,2,3\n" + COMMAS + "#4.5,2,3\n# 5.5,2,3\n",
    "rules of hashes": "########\n### 2024 ###\n" + CLEAN + "########\n#TODO: more\n",
    "comments with no space": CLEAN.replace("0\n", "0#why\n").replace("5\n", "5 #2nd night\n"),
    "Latin-1 in a comment": "# µas\n".encode("latin-1") + CLEAN.encode(),
    "blank lines": "\n" + CLEAN.replace("\n", "\n \t\n\n"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "byte-order mark": "\ufeff" + CLEAN,
    "no final newline": CLEAN.rstrip(),
    "tabs": CLEAN.replace(" ", "\t"),
    "aligned with tabs": CLEAN.replace(" ", "\t\t", 3).replace(" ", "\t"),
    "two tabs throughout": CLEAN.replace(" ", "\t\t"),
    "indented with a tab": "\t" + CLEAN.replace(" ", "\t").replace("\n", "\n\t"),
    "tabs and spaces": CLEAN.replace(" -", "\t-"),
    "commas": COMMAS,
    "commas and spaces": CLEAN.replace(" ", ", "),
    "trailing comma": COMMAS.replace("\n", ",\n"),
    "one trailing comma": COMMAS.replace("0.5\n", "0.5,\n"),
    "trailing tab": CLEAN.replace(" ", "\t").replace("\n", "\t\n"),
    "semicolons": CLEAN.replace(" ", ";"),
    "semicolons and decimal commas": "x;y;z\n" + CLEAN.replace(" ", ";").replace(".", ","),
    "tabs and decimal commas": CLEAN.replace(" ", "\t").replace(".", ","),
    "spaces and decimal commas": CLEAN.replace(".", ","),
    "quoted": '"x","y","z"\n' + "".join('"' + '","'.join(map(str, row)) + '"\n' for row in VALUES),
    "Fortran": CLEAN.replace("1000.0", "1.0D+03").replace("0.5", "5.d-1"),
    "typographic minus": CLEAN.replace("-", "−"),
}


@pytest.mark.parametrize("name", SAME)
@pytest.mark.parametrize("keys", [{}, {"ndim_data": 3, "delimiter": "blank"}])
def test_same_as_the_clean_file(tmp_path, name, keys):
    values = load(tmp_path, SAME[name], **keys).values
    assert values.tolist() == VALUES
    assert values.dtype == np.float64 and values.flags.c_contiguous


def test_one_line_says_what_was_skipped(tmp_path):
    (note,) = load(tmp_path, "A title\nx y z\n" + CLEAN).notes
    assert "line 1, 'A title'" in note and "line 2, 'x y z'" in note
    assert load(tmp_path, CLEAN).notes == []


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CLEAN.replace(" 0.5", ""), "line 2: this row has 2 values"),
        (CLEAN.replace("0.5", "0.5 9"), "line 2: this row has 4 values"),
        (CLEAN.replace(" 1000.0", ""), "line 1: this row has 2 values"),
        (CLEAN.replace("1000.0", "1000.0 9"), "line 1: this row has 4 values"),
        (CLEAN.replace("1000.0", "1000.0 bad"), "line 1: this row has 4 values"),
        (CLEAN.replace(" 7.0", ""), "line 3: this row has 2 values"),
        (COMMAS.replace("3.125", ""), "line 2: column 1 is empty"),
        (COMMAS.replace("1.5", ""), "line 1: column 0 is empty"),
        (COMMAS.replace("0.5", ""), "line 2: this row has 2 values"),
        (COMMAS.replace("\n", ",\n").replace("7.0,", "7.0,8"), "line 3: this row has 4 values"),
        (CLEAN.replace(" ", "\t").replace("3.125", ""), "line 2: "),
        (CLEAN.replace("3.125", "n/a"), "line 2: column 1 holds 'n/a'.*write nan"),
        (COMMAS.replace("0.5", "#DIV/0!"), "line 2: column 2 holds '#DIV/0!'"),
        (CLEAN.replace("1.5", "1.5x"), "line 1: column 0 holds '1.5x'"),
        (CLEAN.replace("1.5", "oops"), "line 1: column 0 holds 'oops'"),
        ("x y z\n" + CLEAN.replace("-2.25", "-2.2S"), r"line 2: column 1 \('y'\) holds '-2.2S'"),
        ("l.05\n2.0\n3.0\n", "line 1: column 0 holds 'l.05'"),
        ("1.0 2.O\n2.0 3.0\n", "line 1: column 1 holds '2.O'"),
        (CLEAN + "mean 2.5 335.8\n", "line 4: column 0 holds 'mean'"),
        ("x y z\n" + CLEAN + "x y z\n" + CLEAN, "line 5: the header comes again"),
        ("1 1,500\n2 2,750\n", "line 1: '1,500' has a comma that could mark decimals or thousands"),
        ("1,5;2,5\n3,5;1.200\n4,5;1,5\n", "line 2: .*decimal mark here is a comma"),
        ("2024-01-01,5.5\n2024-01-02,6.5\n", "line 1: column 0 holds '2024-01-01'"),
        ("1 5%\n2 6%\n", "line 1: column 1 holds '5%'"),
        ("1,5\n2,25\n", "could be 2 columns, or half as many with decimal commas"),
        ("1,5, 2,5\n3,5, 4,5\n", "could be 4 columns, or half as many"),
        (COMMAS.replace("2.5", "#N/A"), "line 2: column 0 holds '#N/A'"),
        (CLEAN.replace("1.5", "#VALUE!"), "line 1: column 0 holds '#VALUE!'"),
        ("x,y,z,w\n" + COMMAS, r"line 2: column 3 \('w'\) is empty"),
        ("1 keck\n2 apf\n3 Keck\n", "line 3: 'Keck' in column 1 is nearly the label 'keck'"),
        ("1 missing\n" * SAMPLE_LINES + "2 0.5\n", "line 1001: '0.5' in column 1 is a number among labels"),
        ("1\t\t3\n4\t5\t\n7\t\t9\n", "line [12]: "),
        ("x y\nNA NA\n1 2\n3 4\n", "line 2: column 0 .*holds 'NA'"),
        ("about " + CLEAN, "line 1: this row has 4 values"),
        ("about " + CLEAN.replace(" ", "\t"), "line 1: column 0 holds 'about 1.5'"),
        (COMMAS.replace("2.5", "########"), "line 2: column 0 holds '########'"),
        (CLEAN.replace("2.5", "####"), "line 2: column 0 holds '####'"),
        (COMMAS.replace("2.5", "#ERROR!"), "line 2: column 0 holds '#ERROR!'"),
        (COMMAS.replace("1.5", "#ZAHL!"), "line 1: column 0 holds '#ZAHL!'"),
        (COMMAS.replace("2.5", "#ЗНАЧ!"), "line 2: column 0 holds '#ЗНАЧ!'"),
        (COMMAS.replace("0.5", "1.#INF00"), "line 2: column 2 holds '1.#INF00'"),
        (CLEAN.replace("0.5", "-1.#IND"), "line 2: column 2 holds '-1.#IND'"),
        ("1,keck\n2,#N/A\n", "line 2: column 1 holds '#N/A'"),
        ("1,keck\n2,keck #new\n", "line 2: 'keck #new' in column 1 is nearly the label 'keck'"),
        ("1,Hα\n2,Hβ\n".encode("cp1253"), "line 1: column 1 .*UTF-8"),
        ("0,1,2\n" + COMMAS, "line 1: .*pandas"),
        (",x,y\n0,1.5,2\n1,2.5,3\n", "column 0 has no name.*Data_columns"),
        ('"x" "y"\n"1" 1.5 2\n"2" 2.5 3\n', "column 0 has no name"),
        ("x,y\n1,5,2,5\n2,5,3,25\n", "line 3: .*decimal commas"),
        (CLEAN.replace("1000.0", "1000.0 bad night"), "line 1: this row has 5 values"),
        (CLEAN.replace("1000.0", "1000.0 a very bad night indeed"), "line 1: this row has 8 values"),
        ("SIMPLE  =                    T".ljust(80) + "BITPIX  =   8".ljust(8000), "is a FITS file"),
        ("", "no rows"),
        ("# nothing\n\n", "no rows"),
        ("x y\n", "no rows"),
        (CLEAN.encode("utf-16"), "UTF-16"),
    ],
)
def test_refusals_name_the_file_and_line(tmp_path, text, words):
    with pytest.raises(InputError, match=f"xy.dat.*{words}"):
        load(tmp_path, text)


@pytest.mark.parametrize("row", ["1 2", "1 2 3 4", "1 x 3", "#REF! 2 3"])
@pytest.mark.parametrize("columns", [None, [0, 1]])
def test_a_fault_far_down_is_found(tmp_path, row, columns):
    with pytest.raises(InputError, match=f"line {3 * SAMPLE_LINES + 1}:"):
        load(tmp_path, CLEAN * SAMPLE_LINES + row, data_columns=columns)


def test_settings_settle_a_lone_comma(tmp_path):
    text = "1,5\n2,25\n"
    assert load(tmp_path, text, ndim_data=1).values.tolist() == [[1.5], [2.25]]
    for table in (
        load(tmp_path, text, ndim_data=2),
        load(tmp_path, text, delimiter=","),
        load(tmp_path, "x,y\n" + text),
    ):
        assert table.values.tolist() == [[1, 5], [2, 25]]


def test_one_row_and_one_column_keep_two_dimensions(tmp_path):
    assert load(tmp_path, "1 2 3").values.shape == (1, 3)
    assert load(tmp_path, "a b c\nd\n1\n2\n").values.shape == (2, 1)
    assert load(tmp_path, "1 2 3", data_columns=1).values.tolist() == [[2]]


def test_non_finite_values_are_passed_on_and_reported(tmp_path):
    table = load(tmp_path, "x y z\n\n" + CLEAN.replace("3.125", "NaN").replace("7.0", "-inf"))
    assert np.isnan(table.values[1, 1]) and table.values[2, 2] == -np.inf
    assert "line 4: column 1 ('y') is nan, and 1 more" in table.non_finite and table.non_finite in table.notes


VELOCITIES = "time vel tel s\n1.5 2 keck \\nodata\n2.5 3 2MASS 0.15\n3.5 4 keck 0.16\n"


@pytest.mark.parametrize("columns", ["vel, time, tel", "1 0 2", ["VEL", 0, "tel"]])
@pytest.mark.parametrize("text", [VELOCITIES, "# " + VELOCITIES, VELOCITIES.replace("2.5", "25d-1")])
def test_columns_by_name_or_number_with_labels(tmp_path, text, columns):
    table = load(tmp_path, text, data_columns=columns, ndim_data=3)
    assert table.values.tolist() == [[2, 1.5, 0], [3, 2.5, 1], [4, 3.5, 0]]
    assert "'keck' = 0, '2MASS' = 1" in table.notes[-1]


def test_labels_are_compared_as_they_look(tmp_path):
    table = load(tmp_path, "1, r\n2,R\n3,caf\u00e9\n4,cafe\u0301 \n5,r\n")
    assert table.values[:, 1].tolist() == [0, 1, 2, 2, 0]


def test_a_hash_inside_a_label_starts_no_comment(tmp_path):
    assert load(tmp_path, "1,HIRES#1\n2,HIRES#2 # new\n").values.tolist() == [[1, 0], [2, 1]]
    assert load(tmp_path, "1,CCD #1\n2,CCD #2\n3,CCD #A\n").values[:, 1].tolist() == [0, 1, 2]


@pytest.mark.parametrize("separator", ["\t", ", ", " | ", ";"])
def test_a_number_inside_a_name_is_not_a_column(tmp_path, separator):
    text = "1.5,51 Peg\n2.5,HD 164922\n3.5,55 Cnc\n".replace(",", separator)
    assert load(tmp_path, text).values.tolist() == [[1.5, 0], [2.5, 1], [3.5, 2]]


def test_a_rare_decimal_comma_among_whole_numbers(tmp_path):
    assert load(tmp_path, "1,5;2\n" + "1;2\n" * 60).values[0].tolist() == [1.5, 2]


def test_a_column_of_numbers_and_text_is_never_coded_as_labels(tmp_path):
    with pytest.raises(InputError, match=r"line 2: column 3 \('s'\).*Data_columns"):
        load(tmp_path, VELOCITIES)


def test_spreadsheet_columns(tmp_path):
    text = ',site,radial velocity,note\n0,"Keck, old",1.5,\n1,La Silla,2.5,cloudy\n2,La Silla,3.5,\n'
    assert load(tmp_path, text, data_columns="radial velocity, site").values.tolist() == [
        [1.5, 0],
        [2.5, 1],
        [3.5, 1],
    ]
    assert load(tmp_path, text, data_columns="radial velocity").values.tolist() == [[1.5], [2.5], [3.5]]
    assert load(tmp_path, ",0,1\n0,1.5,2\n1,2.5,3\n", data_columns=[1, 2]).values.tolist() == [
        [1.5, 2],
        [2.5, 3],
    ]
    # R names every column but that of the row names.
    assert load(tmp_path, '"x" "y"\n"1" 1.5 2\n"2" 2.5 3\n', data_columns=[1, 2]).values.tolist() == [
        [1.5, 2],
        [2.5, 3],
    ]


@pytest.mark.parametrize(
    ("text", "keys", "words"),
    [
        (CLEAN, {"ndim_data": 2}, "ndim_data = 2 but .*xy.dat has 3 columns"),
        (CLEAN, {"ndim_data": 3, "data_columns": "0 1"}, "Data_columns picks 2"),
        (CLEAN, {"data_columns": "3"}, "has 0 to 2"),
        (CLEAN, {"data_columns": "-1"}, "counted from 0"),
        (CLEAN, {"data_columns": "x"}, "no header"),
        ("x y z\n" + CLEAN, {"data_columns": "t"}, "nowhere in the header.*'x', 'y', 'z'"),
        ("x y y\n" + CLEAN, {"data_columns": "y"}, "more than once"),
    ],
)
def test_settings_that_do_not_fit_the_file(tmp_path, text, keys, words):
    with pytest.raises(InputError, match=words):
        load(tmp_path, text, **keys)


def test_no_file_a_missing_file_and_too_large_a_file(tmp_path):
    assert data.read(Settings.from_keywords()).values.size == 0
    wanted = Settings.from_keywords(data_file=tmp_path / "big.dat")
    with pytest.raises(InputError, match="names no file"):
        data.read(wanted)
    wanted.data_file.touch()
    os.truncate(wanted.data_file, MAX_DATA_BYTES + 1)
    with pytest.raises(InputError, match="the limit"):
        data.read(wanted)
    wanted.data_file.unlink()


SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=150)
TABLES = arrays(float, st.tuples(st.integers(3, 6), st.integers(2, 4)), elements=st.floats(allow_nan=False))
DIALECTS = st.sampled_from([(" ", "."), ("\t", "."), (",", "."), (", ", "."), (";", "."), (";", ",")])


def written(table, decimal):
    return [[f"{value:.17e}".replace(".", decimal) for value in row] for row in table]


@SEEDED
@given(TABLES, DIALECTS, st.booleans(), st.booleans(), st.sampled_from(["\n", "\r\n", "\n\n", " # why\n"]))
def test_any_dialect_gives_back_the_same_bits(tmp_path_factory, table, dialect, header, trailing, ending):
    separator, decimal = dialect
    rows = [list("abcd")[: table.shape[1]]] * header + written(table, decimal)
    text = ending.join(separator.join(row) + separator * trailing for row in rows)
    assert load(tmp_path_factory.getbasetemp(), text).values.tobytes() == table.tobytes()


@SEEDED
@given(TABLES, DIALECTS, st.booleans(), st.data())
def test_one_damaged_cell_is_refused_with_its_line(tmp_path_factory, table, dialect, header, draws):
    separator, decimal = dialect
    rows = written(table, decimal)
    row, column = (draws.draw(st.integers(0, size - 1)) for size in table.shape)
    cell = rows[row][column]
    rows[row][column : column + 1] = draws.draw(
        st.sampled_from([[], [""], [cell, cell], [cell + "x"], ["?"]])
    )
    text = "\n".join(separator.join(row) for row in [list("abcd")[: table.shape[1]]] * header + rows)
    with pytest.raises(InputError, match=f"line {row + 1 + header}:"):
        load(tmp_path_factory.getbasetemp(), text)


@pytest.mark.parametrize(("yes", "no"), [("True", "False"), ("TRUE", "FALSE"), ("yes", "no")])
def test_true_is_one_even_if_it_comes_first(tmp_path, yes, no):
    table = load(tmp_path, f"x,seen\n5,{yes}\n6,{no}\n7,{yes}\n", data_columns=["seen", "x", "seen"])
    assert table.values.tolist() == [[1, 5, 1], [0, 6, 0], [1, 7, 1]]
    assert f"'{yes}' = 1, '{no}' = 0" in table.notes[-1]
    assert load(tmp_path, f"5 {yes}\n6 {yes}\n").values.tolist() == [[5, 1], [6, 1]]


@pytest.mark.parametrize("head", ["x y z\nd m/s m/s\n", "# x y z\n# d m/s m/s\n", "# x y z\n#0.5 1.0 9.0\n"])
def test_names_are_found_above_bare_units_or_a_row_that_was_commented_out(tmp_path, head):
    assert load(tmp_path, head + CLEAN, data_columns=["y"]).values.tolist() == [row[1:2] for row in VALUES]
