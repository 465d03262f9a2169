"""Which text columns become categorical features, and how their levels are read."""

import pandas as pd
import pytest

from bayeszoo.inference.errors import InputError
from bayeszoo.io.reading import read_table
from bayeszoo.io.selection import select_features, select_new_rows


@pytest.fixture
def read_cells(tmp_path):
    """A function that reads a table whose column `name` has the comma-separated `cells`."""

    def write_and_read(cells, name="w"):
        rows = [
            f"{cell};{index % 4}.5;{index**2 % 7}" for index, cell in enumerate(cells.split(","))
        ]
        (tmp_path / "t.csv").write_text("\n".join([f"{name};x;y", *rows, ""]), "utf-8")
        return read_table(tmp_path / "t.csv")

    return write_and_read


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("Male, male ,Female,Male,FEMALE,Female", "Male,Male,Female,Male,Female,Female"),
        ("North,North.,Ｎｏｒｔｈ,South,North,South", "North,North,North,South,North,South"),
        ("AA,Aa,aa,AA,Aa,aa", "AA,Aa,aa,AA,Aa,aa"),
        ('North,",",South,",North', "North,North,North,South,South,North"),
        ("EU,NA,EU,,EU,EU", "EU,NA,EU,(empty),EU,EU"),
        ("18-25,26-35,18-25,26-35,65+,65+", "18-25,26-35,18-25,26-35,65+,65+"),
    ],
)
def test_spelling_variants_are_merged_into_one_level(read_cells, cells, expected):
    assert ",".join(select_features(read_cells(cells), None, response="y").X["w"]) == expected


def test_missing_markers_are_the_last_levels(read_cells):
    column = select_features(read_cells("bc,NA,wc,,bc,wc,bc,wc"), None, response="y").X["w"]
    assert list(column.cat.categories) == ["bc", "wc", "(empty)", "NA"]


def test_drop_missing_drops_missing_markers_but_keeps_none_as_a_level(read_cells):
    selection = select_features(
        read_cells("Mild,None,NA,Mild,None,"), None, response="y", drop_missing=True
    )
    assert (selection.row_numbers.tolist(), set(selection.X["w"])) == (
        [2, 3, 5, 6],
        {"Mild", "None"},
    )


@pytest.mark.parametrize(
    ("cells", "name", "reason"),
    [
        ("al,bo,cy,di,ed,al", "w", "free text"),
        ("s1,s1,s1,s2,s2,s2", "subject_id", "identifies"),
        ("01.03.2024,02.03.2024," * 3, "w", "dates"),
        ("1 Mar 2024,2 Mar 2024," * 3, "w", "dates"),
        ("checked,NA,NA,,checked,NA", "w", "mostly empty"),
        ("kg,kg,kg,kg,kg,kg", "w", "constant"),
    ],
)
def test_non_categorical_text_column_is_omitted_with_a_note(read_cells, cells, name, reason):
    selection = select_features(read_cells(cells.strip(","), name), None, response="y")
    assert list(selection.X) == ["x"]
    assert reason in selection.notes[0]


def test_requested_date_column_is_used_and_text_needs_a_response(read_cells):
    table = read_cells(",".join(["2024-03-01", "2024-03-02"] * 3))
    assert select_features(table, ["w"], response="y").X["w"].nunique() == 2
    assert list(select_features(read_cells("a,b,a,b,a,b"), None).X) == ["x", "y"]


def test_new_rows_use_the_training_spelling_and_unseen_levels_raise(read_cells):
    coding = {"X": None, "W": ["North", "South"]}
    new_rows = select_new_rows(read_cells("south,SOUTH,"), coding, drop_missing=True).X
    assert new_rows.astype(object).equals(
        pd.DataFrame({"X": [0.5, 1.5], "W": "South"}, dtype=object)
    )
    with pytest.raises(
        InputError, match=r"row 3 of column 'w' is 'East'.*levels are 'North', 'South'"
    ):
        select_new_rows(read_cells("North,East"), coding)
    with pytest.raises(InputError, match=r"'w' in row 3.*--drop-missing"):
        select_new_rows(read_cells("North,"), coding)
