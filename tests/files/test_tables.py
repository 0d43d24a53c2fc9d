import csv
import io

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from retainer.files.spreadsheets import as_text
from retainer.files.tables import read_table
from retainer.schemas.errors import RetainerError
from retainer.settings.root import Settings

QUICK = settings(
    derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)


@pytest.fixture
def table(write):
    return lambda text, **more: read_table(write({"t.csv": text}) / "t.csv", Settings(), **more)


def test_numbers_become_numbers_and_codes_stay_text(table):
    found = table(
        "Title\n;zip;ID;x;x;*\n0;01;1;1.234,5;10%;a\n\n1;22;2;2-;NA;b\n;zip;ID;x;x;*\n2;3\nTotal;;;;;",
        text_columns=["id"],
    )
    assert found.frame.to_dict(as_series=False) == {
        "column_1": [0, 1],
        "zip": ["01", "22"],
        "ID": ["1", "2"],
        "x": [1234.5, -2],
        "x_2": [0.1, None],
        "*": ["a", "b"],
    }
    assert found.lines.to_list() == [3, 5]
    assert [row.line for row in found.report.files[0].examples] == [6, 7, 8]


def test_a_folder_holds_the_parts_of_one_table(write):
    folder = write(
        {
            "area=North/part-00000": "id,spend\na,1\nid,spend\nb,2\n",
            "area=North/part-00001": "",
            "area=South/part-00000.parquet": pl.DataFrame({"spend": ["3.5"], "id": ["c"]}),
            "_SUCCESS": "",
            "README.md": "Customers",
        }
    )
    found = read_table(folder, Settings())
    assert found.frame.rows() == [("a", 1, "North"), ("b", 2, "North"), ("c", 3.5, "South")]
    assert found.lines.to_list() == [1, 2, 3]
    assert "README.md" in found.report.notes[0]
    with pytest.raises(RetainerError, match="not parts of one table"):
        read_table(write({"prices.csv": "id,model,price\n1,x,2\n"}), Settings())


def test_a_word_among_numbers_is_pointed_out(table):
    found = table("price,y\n1,a\n2,a\nUnknown,b\n")
    assert found.frame["price"].to_list() == ["1", "2", "Unknown"]
    assert "'Unknown' on line 4" in found.report.files[0].notes[0]


@QUICK
@given(st.lists(st.lists(st.text('ab,;"\n|', max_size=5), min_size=3, max_size=3), min_size=1))
def test_reads_what_the_csv_module_writes(table, rows):
    rows, text = [[f"x{cell}x" for cell in row] for row in rows], io.StringIO()
    csv.writer(text).writerows([["one", "two", "three"], *rows])
    assert [list(row) for row in table(text.getvalue()).frame.rows()] == rows


@QUICK
@given(st.text('a1,;."\n \t\0', max_size=30))
def test_any_text_is_a_table_or_a_message(table, text):
    try:
        found = table(text)
    except RetainerError:
        return
    assert len(found.frame) == len(found.lines) == found.report.read - found.report.rejected


def test_the_public_tables(real_data):
    cell2cell = read_table(real_data / "cell2cell" / "cell2celltrain.csv.zip", Settings())
    assert cell2cell.frame.shape == (51_047, 58)
    head = read_table(real_data / "airline" / "air_data_head_44col.csv", Settings())
    assert (head.frame.shape, head.report.rejected) == ((1918, 44), 1)
    lrfmc = read_table(real_data / "airline" / "lrfmc_with_year_counts.csv", Settings())
    assert len(lrfmc.frame) == 62_044


def test_exports_hold_no_formulas():
    cells = ["=1+1", " @x", "-1+A1", "\t1", "+4477", "a=b", None]
    frame = as_text(pl.DataFrame({"=h": cells, "n": range(-7, 0)}).cast({"=h": pl.Categorical}))
    assert frame["'=h"].to_list() == ["'=1+1", "' @x", "'-1+A1", "'\t1", "+4477", "a=b", None]
    assert frame["n"][0] == -7
