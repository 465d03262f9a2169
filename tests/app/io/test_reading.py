"""Reading and selecting: each file variant gives the clean file's values, or a specific error."""

import gzip
import io
import lzma
import sys
import zipfile
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayeszoo.inference.errors import InputError
from bayeszoo.io.reading import read_table
from bayeszoo.io.selection import select_features, select_labelled_rows
from bayeszoo.io.tosses import select_tosses
from bayeszoo.io.writing import write_csv

CLEAN = "größe,b,y\n1.5,-2.25,yes\n0.1,4,no\n7,0.3,yes\n"
VALUES = [[1.5, -2.25], [0.1, 4], [7, 0.3]]


class FileVariant(NamedTuple):
    """The `content` of a file equivalent to `CLEAN`, and the `row_numbers` of its data."""

    content: str | bytes
    row_numbers: list[int]


@pytest.fixture(scope="module")
def read_content(tmp_path_factory):
    """A function that writes `content` to a file, and reads it with `read_table`."""
    path = tmp_path_factory.mktemp("tables") / "table"

    def write_and_read(content, *names, **options):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, names, **options)

    return write_and_read


def export_bytes(method, **options):
    """Return the bytes that the data frame's export `method` writes."""
    buffer = io.BytesIO()
    method(buffer, index=False, **options)
    return buffer.getvalue()


def create_archive(*names):
    """Return a zip archive with a copy of `CLEAN` under each of `names`."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, CLEAN)
    return buffer.getvalue()


def prepend_column(cells, name="note"):
    """Return `CLEAN` with a new first column `name` that contains `cells`."""
    return "".join(map("{},{}\n".format, [name, *cells], CLEAN.splitlines(), strict=False))


FRAME = pd.read_csv(io.StringIO(CLEAN))
FILE_VARIANTS = {
    "clean": FileVariant(CLEAN, [2, 3, 4]),
    "semicolons": FileVariant(
        CLEAN.replace(",", ";").replace(".", ",").encode("cp1252"), [2, 3, 4]
    ),
    "utf-16": FileVariant(
        CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"), [2, 3, 4]
    ),
    "spaces": FileVariant("\ufeff" + CLEAN.replace(",", " , ").replace("-", "−"), [2, 3, 4]),
    "title": FileVariant("Survey, 2020\n\n" + CLEAN, [4, 5, 6]),
    "empty rows": FileVariant(CLEAN.replace("no\n", "no,,\n\n,,\n"), [2, 3, 6]),
    "footer": FileVariant(CLEAN + "Total,2.05,\n\nSource: the survey", [2, 3, 4]),
    "row numbers": FileVariant(FRAME.to_csv(), [2, 3, 4]),
    "units": FileVariant(CLEAN.replace("y\n", "y\n[cm],1/s,\n", 1), [3, 4, 5]),
    "comments": FileVariant(
        "# till, version 2, page 1\n" + CLEAN.replace("no\n", 'no\n#3,4,no\n# a,"b\n') + "#end",
        [3, 4, 7],
    ),
    "commented header": FileVariant("# made by NumPy\n# " + CLEAN.replace(",", " "), [3, 4, 5]),
    "gzip": FileVariant(gzip.compress(CLEAN.encode()), [2, 3, 4]),
    "zip": FileVariant(create_archive("t.csv", "__MACOSX/._t.csv"), [2, 3, 4]),
    "xz": FileVariant(lzma.compress(CLEAN.encode()), [2, 3, 4]),
    "aligned": FileVariant(FRAME.to_string(index=False), [2, 3, 4]),
    "aligned, from a web page": FileVariant(FRAME.to_string().replace(" ", "\xa0"), [2, 3, 4]),
    "aligned, from an old Mac": FileVariant(FRAME.to_string().replace("\n", "\r"), [2, 3, 4]),
    "fenced": FileVariant(f"```csv\n{prepend_column('pqr')}```\n", [3, 4, 5]),
    "aligned with an index": FileVariant(FRAME.to_string(), [2, 3, 4]),
    "aligned with gaps": FileVariant(
        FRAME.assign(town=["Le Mans", "", "Ulm"]).to_string(), [2, 3, 4]
    ),
    "spaces and decimal commas": FileVariant(CLEAN.replace(",", " ").replace(".", ","), [2, 3, 4]),
    "R": FileVariant(
        '"größe" "b" "y"\n"1" 1.5 -2.25 "yes"\n"5" 0.1 4 "no"\n"2" 7 0.3 "yes"\n', [2, 3, 4]
    ),
    "R, sorted and unquoted": FileVariant(
        "größe b y\n3 1.5 -2.25 yes\n1 0.1 4 no\n2 7 0.3 yes\n", [2, 3, 4]
    ),
    "R with tabs": FileVariant(
        FRAME.set_axis([*"pqr"]).to_csv(sep="\t", index_label=False), [2, 3, 4]
    ),
    "R with inch signs": FileVariant(
        '"w" "größe" "b" "y"\n"1" "2\\" x" 1.5 -2.25 "yes"\n"2" "3\\"" 0.1 4 "no"\n'
        '"3" "c" 7 0.3 "yes"\n',
        [2, 3, 4],
    ),
    "two files joined": FileVariant(CLEAN.replace("no\n", "no\n\ufeffgröße,b,y\n"), [2, 3, 5]),
    "dates": FileVariant(prepend_column(["01.03.2024", "02.03.2024", "03.03.24"]), [2, 3, 4]),
    "ditto marks": FileVariant(prepend_column(["pipe", '"', '"']), [2, 3, 4]),
    "two ditto marks in a row": FileVariant(
        prepend_column(["a,b", '","', "c,d"], "id,row"), [2, 3, 4]
    ),
    "inch signs": FileVariant(prepend_column(['"pipe 3""', '2" pipe', '"pipe 5""']), [2, 3, 4]),
    "quoted line breaks": FileVariant(
        prepend_column(['"1, Main St,\n#2, Ulm"', '"a\n"', "b"]), [2, 3, 4]
    ),
    "data that starts with #": FileVariant(prepend_column(["#f00", "#N/A", "red"]), [2, 3, 4]),
    "a name twice": FileVariant(prepend_column(["a,b", "c,d", "e,f"], "p,p"), [2, 3, 4]),
    "parquet index": FileVariant(
        FRAME.set_axis(pd.Index([9, 2, 4], name="till")).to_parquet(), [1, 2, 3]
    ),
    "xlsx": FileVariant(
        export_bytes(FRAME.to_excel, startrow=2, startcol=1, engine="openpyxl"), [4, 5, 6]
    ),
    "parquet": FileVariant(export_bytes(FRAME.astype({"y": "category"}).to_parquet), [1, 2, 3]),
}


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_every_file_variant_gives_the_values_of_the_clean_file(read_content, variant):
    content, row_numbers = FILE_VARIANTS[variant]
    selection = select_labelled_rows(read_content(content), "Y")
    assert list(selection.X) == ["größe", "b"]
    assert selection.X.to_numpy().tolist() == VALUES
    assert (selection.y.tolist(), selection.positive) == (["yes", "no", "yes"], "yes")
    assert selection.row_numbers.tolist() == row_numbers


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.lists(st.floats(-1e300, 1e300), min_size=1, max_size=5), st.sampled_from([",.", ";,"]))
def test_floats_round_trip_exactly(read_content, values, marks):
    delimiter, decimal = marks
    frame = pd.DataFrame({"x": values, "z": 0.5})
    table = read_content(frame.to_csv(index=False, sep=delimiter, decimal=decimal))
    assert select_features(table, ["x"]).X["x"].to_numpy().tobytes() == np.array(values).tobytes()


@pytest.mark.parametrize(
    ("cells", "positive", "labels", "expected"),
    [
        ("toss H t h T", None, ["H", "t", "H", "t"], "H"),
        ("H T T", None, ["H", "T", "T"], "H"),
        ("toss Tails Tails", None, ["Tails", "Tails"], "Heads"),
        ("toss TRUE false", None, ["TRUE", "false"], "TRUE"),
        ("1.0 0.0 1", "0.00", [1, 0, 1], 0),
        ("toss −1 +1", None, [-1, 1], 1),
        ("toss 1 1", "0", [1, 1], 0),
        ("sep=, toss no yes", "NO", ["no", "yes"], "no"),
        ("toss None Severe None", "severe", ["None", "Severe", "None"], "Severe"),
    ],
)
def test_select_tosses_merges_spellings_and_chooses_the_positive_label(
    read_content, cells, positive, labels, expected
):
    selection = select_tosses(read_content(cells.replace(" ", "\n")), None, positive=positive)
    assert (selection.y.tolist(), selection.positive) == (labels, expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("x,y\n", "no rows"),
        (bytes(range(256)), "not a text"),
        (FILE_VARIANTS["xlsx"].content[:900], "truncated"),
        (FILE_VARIANTS["parquet"].content[:900], "truncated"),
        (CLEAN + "3,4", "middle of row 5"),
        (CLEAN + '3,4,"no\n', "never closed"),
        (CLEAN + '3,4,"no\n5,6,yes\n', "'″no' .first in row 5"),
        (FILE_VARIANTS["gzip"].content[:-9], "truncated"),
        (create_archive("a.csv", "b.csv"), "archive of 'a.csv', 'b.csv'"),
        ("x z y\n10 2 a\n3 b\n4 500 b\n", "row 3 lacks a cell"),
        ("x,y\n1,5,a\n2,5,b\n", "row 2 has 'a' beyond"),
        ("x,у\n1,a\n".encode("cp1251"), "no column 'y'.*windows-1252; --encoding"),
        (CLEAN + "3,4,5,no\n", "row 5 has 'no' beyond"),
        (CLEAN + "3,oops,no\n", "row 5 of column 'b' is 'oops'.*--exclude"),
        (CLEAN + "3,NA,no\n", "'b' in row 5.*--drop-missing"),
        (CLEAN + "3,4,maybe\n", r"'maybe' \(first in row 5"),
        ("x,y,y\n1,2,a\n", "'y column2', 'y column3'"),
        ("a,b\n1,2\n", "the columns are 'a', 'b'"),
        ("x;y\n1.234;a\n987;b\n", "row 2 of column 'x' is '1.234'.*--decimal"),
        ("x;y\n1.5;a\n2,5;b\n", "one decimal mark"),
        ("x,y\n1.5,NA\n2,EU\n", "a class or a missing value"),
        ("y" + ",x" * 5000 + "\n", "exceeds the limit"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_invalid_file_raises_a_one_line_error_with_the_cause(read_content, content, message):
    with pytest.raises(InputError, match=message) as error_info:
        select_labelled_rows(read_content(content), "y")
    assert "\n" not in str(error_info.value)


def test_unreadable_path_raises_and_hyphen_reads_standard_input(tmp_path, monkeypatch):
    for path in (tmp_path, tmp_path / "absent.csv"):
        with pytest.raises(InputError, match="cannot read"):
            read_table(path)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    assert select_features(read_table("-"), None).X.to_numpy().tolist() == VALUES


@pytest.mark.parametrize(("decimal", "value"), [(".", 1.234), (",", 1234)])
def test_decimal_option_resolves_ambiguous_thousands_separator(read_content, decimal, value):
    table = read_content("x;y\n1.234;a\n987;b\n", decimal=decimal)
    assert select_labelled_rows(table, "y").X["x"].tolist() == [value, 987]


def test_sheet_option_or_column_name_selects_among_several_sheets(read_content):
    buffer = io.BytesIO()
    with pd.ExcelWriter(buffer, engine="openpyxl") as writer:
        FRAME.to_excel(writer, sheet_name="first", index=False)
        pd.DataFrame({"x": [1.234, "2,5"]}).to_excel(writer, sheet_name="second", index=False)
    with pytest.raises(InputError, match="--sheet"):
        read_content(buffer.getvalue())
    assert read_content(buffer.getvalue(), "y").names == list(FRAME)
    table = read_content(buffer.getvalue(), sheet="second", decimal=",")
    assert select_features(table, ["x"]).X["x"].tolist() == [1.234, 2.5]


def test_omitted_columns_and_rows_are_noted(read_content):
    table = read_content("id,who,same,x,y\n7,al,1,0.5,2.5\n9,bo,1,,1\n4,cy,1,2,3\n")
    selection = select_features(table, None, response="y", drop_missing=True)
    assert (selection.X.to_dict("list"), selection.y.tolist()) == ({"x": [0.5, 2]}, [2.5, 3])
    for note, expected_text in zip(
        selection.notes, ["'id'", "'who'", "'same'", "'x' in row 3"], strict=True
    ):
        assert expected_text in note
    for name, message in [("who", "free text"), ("same", "constant"), ("y", "both")]:
        with pytest.raises(InputError, match=message):
            select_features(table, [name], response="y")


def test_expected_column_name_locates_the_header_below_a_title(read_content):
    table = read_content("My tosses\nside\nH\nT\n", "side")
    assert select_tosses(table, "side").row_numbers.tolist() == [3, 4]
    with pytest.raises(InputError, match="not a label"):
        select_tosses(table, "side", positive="edge")


def test_numeric_header_requires_a_column_name_or_the_header_option(read_content):
    years = "region,2022,2023\nnorth,2500,1900\nsouth,1700,2400\nwest,310,200\n"
    assert (
        read_content(years, "2023").names
        == read_content(years, header=1).names
        == ["region", "2022", "2023"]
    )
    assert len(read_content(years, header=0)) == 4
    for content in (years, "400,410,420\n0.3,0.1,0.7\n0.2,0.9,0.8\n"):
        with pytest.raises(InputError, match="--header 1 or --header none"):
            read_content(content)
    assert len(read_content("1990,3,4.5\n1991,2,0.5\n1992,7,1\n")) == 3


def test_trailing_comment_is_stripped_and_hash_prefixed_row_is_data(read_content):
    table = read_content("who,x\nal,1.5 # checked\n#bo,7\ncy,2\n")
    assert select_features(table, ["x"]).X["x"].tolist() == [1.5, 7, 2]
    assert table.notes == ("Read as data, as no space follows the #: row 3.",)


def test_header_is_found_below_a_row_of_column_groups(read_content):
    assert read_content("size,size,kind\n" + CLEAN, "y").names == ["größe", "b", "y"]


def test_encoding_option_overrides_the_guessed_encoding(read_content):
    content = "x,цена\n1,2\n".encode("cp1251")
    assert "windows-1252" in read_content(content).notes[0]
    table = read_content(content, encoding="cp1251")
    assert (table.names, table.notes) == (["x", "цена"], ())
    assert (
        read_content("\ufeffx,цена\n1,2\n".encode("utf-16-le"), encoding="utf-16-le").names
        == table.names
    )
    for encoding in ("utf-8", "klingon"):
        with pytest.raises(InputError, match=f"--encoding {encoding}"):
            read_content(content, encoding=encoding)


def test_invalid_cells_in_an_unused_column_do_not_raise(read_content):
    content = "price;code;x\n$5;1.234;2\n$6;1,5;7\n"
    assert list(select_features(read_content(content), ["x"]).X) == ["x"]
    assert list(select_features(read_content(content, exclude=["Price", "code"]), None).X) == ["x"]
    with pytest.raises(InputError, match="no column 'prize'"):
        read_content(content, exclude=["prize"])
    with pytest.raises(InputError, match="--exclude names 'x'"):
        read_content(content, "x", exclude=["x"])


def test_counter_column_is_omitted_only_if_its_name_marks_it(read_content):
    selection = select_features(
        read_content(",Nr,year,week\n0,1,2001,1\n1,2,2002,2\n2,3,2003,3\n"), None
    )
    assert list(selection.X) == ["year", "week"]
    assert "'week' counts 1, 2, 3" in selection.notes[-1]


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("outcome,count\nheads,70\ntails,30\n", {"column": None}, (70, 100)),
        ("outcome,count\nheads,70\ntails,30\nTotal,100\n", {"column": None}, (70, 100)),
        ("y,count\nheads,#DIV/0!\ntails,30\n", {}, "row 2 of column 'count'"),
        ("count,outcome\n70,H\n30,T\n", {"column": None}, (70, 100)),
        ('"","Var1","Freq"\n"1","H",70\n"2","T",30\n', {"column": None}, (70, 100)),
        ("day,y,k\n1,H,7\n1,T,3\n2,H,5\n2,T,6\n3,H,4\n", {}, "--counts"),
        ("Anzahl,y\n30,0\n70,1\n", {}, (70, 100)),
        ("day,y,k\na,H,5\na,T,1\nb,H,2\nb,T,2\n", {"counts": "k"}, (7, 10)),
        ("age,y\n31,H\n45,T\n28,H\n", {}, (2, 3)),
        ("toss,y\n1,H\n2,T\n", {}, (1, 2)),
        ("day,y,k\na,H,5\na,T,1\nb,H,2\nb,T,2\n", {}, "--counts 'k'"),
        ("y,share\nH,0.7\nT,0.3\n", {}, "not a count"),
        ("y,tails\n70,30\n", {}, "contains counts"),
    ],
)
def test_select_tosses_reads_frequency_tables_as_counts_or_raises(
    read_content, content, options, expected
):
    table = read_content(content)
    options = {"column": "y"} | options
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            select_tosses(table, **options)
        return
    selection = select_tosses(table, **options)
    assert (
        selection.X["count"] @ (selection.y == selection.positive),
        selection.X["count"].sum(),
    ) == expected


def test_write_csv_escapes_text_that_could_start_a_formula(tmp_path):
    path = tmp_path / "out.csv"
    write_csv(pd.DataFrame({"=a": ["@b", "-1", "é;+c", None], "x": [-0.5, 1, 2, 3]}), path)
    assert (
        path.read_bytes().decode() == "\ufeff'=a,x\r\n'@b,-0.5\r\n-1,1.0\r\né;'+c,2.0\r\n,3.0\r\n"
    )


@pytest.mark.parametrize("invalid_cell", ["#DIV/0!", "about 7", "inf"])
def test_first_row_with_an_invalid_number_is_not_skipped_as_units(read_content, invalid_cell):
    other_rows = "small,617\nlarge,580\nsmall,602\nlarge,575\n"
    assert len(read_content(f"size,time\nsmall,{invalid_cell}\n{other_rows}")) == 5
    assert len(read_content(f"size,time\n,ms\n{other_rows}")) == 4
