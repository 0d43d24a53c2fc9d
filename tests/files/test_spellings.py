"""However a file was saved, it gives the same rows or a message that names the cause."""

import datetime
import gzip
import json

import polars as pl
import pytest

from retainer.files import formats
from retainer.schemas.errors import RetainerError
from tests.files.writers import workbook, zipped

HEADER = "subscriber_id,date,seconds,sessions"
CLEAN = f"{HEADER}\n007,2026-03-04,1234.5,2\n008,2026-03-25,0.25,\n"
ROWS = [
    {"subscriber_id": "007", "date": "2026-03-04", "sessions": 2, "seconds": 1234.5},
    {"subscriber_id": "008", "date": "2026-03-25", "seconds": 0.25},
]


SHEET = {
    2: ["Usage in March"],
    4: HEADER.split(","),
    5: ["007", 46085, 1234.5, 2],
    7: ["008", "2026-03-25", 0.25],
}
SAVED = {
    "plain.csv": CLEAN,
    "bom-crlf.csv": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "tabs.tsv": CLEAN.replace(",", "\t"),
    "german.csv": "Subscriber ID;DATE;Seconds;Sessions\n007;04.03.26;1.234,5;2\n008;25.03.26;0,25;",
    "american.csv": f'{HEADER}\n007,3/4/2026,"1,234.5",2\n008,3/25/2026 11:59 PM,.25,n/a\n',
    "title.csv": f"Usage,,,\nMade on:,today,,\n\n{HEADER}\n,,,\n{CLEAN.split(chr(10), 1)[1]}\n\n",
    "hint.csv": "sep=;\n" + CLEAN.replace(",", ";"),
    "spaces.csv": CLEAN.replace(",", " , "),
    "trailing.csv": CLEAN.replace("\n", ",\n"),
    "trailing-rows.csv": CLEAN.replace(",2\n", ",2,\n").replace("25,\n", "25,,\n"),
    "quoted.csv": f'{HEADER},x\n"007","2026-03-04","1234.5","2","a\nb"\n008,2026-03-25,.25,"",5" c',
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
    "packed.zip": zipped({"in/export.csv": CLEAN, "__MACOSX/._export.csv": "\0"}),
    "lines.jsonl": "\n\n".join(map(json.dumps, ROWS)),
    "typed.parquet": pl.DataFrame(ROWS, schema_overrides={"subscriber_id": pl.Categorical}),
    "book.xlsx": workbook(Usage=SHEET, Empty={}),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_same_rows(read, name):
    rows, report = read({f"data-{name}": SAVED[name]})
    assert rows["data"] == ROWS
    assert (report.read, report.rejected) == (2, 0)


@pytest.mark.parametrize(
    ("spelt", "day"),
    [
        ("2026/3/4  0:00:00", 4),
        ("20260304", 4),
        ("20260304235959", 4),
        ("4 March 2026", 4),
        ("04-MAR-26", 4),
        ("Wednesday, March 4th, 2026", 4),
        ("2026年3月4日", 4),
        ("04.03.2026", 4),
        ("2026-03-04T23:30:00", 4),
        ("2026-03-04T15:59:59.999Z", 4),
        ("2026-03-04T16:00:00Z", 5),
        ("2026-03-04 4:30 PM UTC", 5),
        ("2026-03-04T00:30:00+09:00", 3),
        ("2026-03-04 11:00:00-05", 5),
        ("Wed Mar 04 17:17:44 +0100 2026", 5),
        ("1772640000", 5),
        ("1772639999000", 4),
    ],
)
def test_dates_fall_on_the_operators_day(read, spelt, day):
    rows, _ = read({"data.csv": f'{HEADER}\n1,"{spelt}",1,1'}, 'time_zone = "Asia/Shanghai"')
    assert rows["data"][0]["date"] == f"2026-03-{day:02}"


def test_typed_timestamps_and_ids(read):
    late = datetime.datetime(2026, 3, 4, 16, tzinfo=datetime.UTC)
    frame = pl.DataFrame({"subscriber_id": [8613912345678.0], "date": [late], "sessions": [1]})
    rows, _ = read({"data.parquet": frame}, 'time_zone = "Asia/Shanghai"')
    assert rows["data"] == [{"subscriber_id": "8613912345678", "date": "2026-03-05", "sessions": 1}]


@pytest.mark.parametrize(
    ("spelt", "value"),
    [
        ("1 234,5", 1234.5),
        ("1'234.5", 1234.5),
        ("1.234.567", 1234567),
        ("0:01:05", 65),
        ("1e3", 1e3),
    ],
)
def test_numbers(read, spelt, value):
    rows, _ = read({"data.csv": f"{HEADER.replace(',', ';')}\n1;2026-03-04;{spelt};1"})
    assert rows["data"][0]["seconds"] == value


@pytest.mark.parametrize(
    ("content", "message", "setting", "field", "value"),
    [
        (f"{HEADER}\n1,03/04/2026,1,1", "line 2: '03/04", "day_first=true", "date", "2026-04-03"),
        (f"{HEADER}\n1,03/04/2026,1,1", "day_first", "day_first=false", "date", "2026-03-04"),
        (f"{HEADER}\n1,26|063,1,1", "not a date", "date_format='%y|%j'", "date", "2026-03-04"),
        (f'{HEADER}\n1,2026-03-04,"1,234",1', "line 2: '1,234'", "decimal=','", "seconds", 1.234),
        (
            f"{HEADER}\n1,2026-03-04,1.234,1".replace(",", ";"),
            "mark",
            "decimal=','",
            "seconds",
            1234,
        ),
        (
            CLEAN.replace("007", "é").encode("cp1252"),
            "encoding",
            "encoding='cp1252'",
            "sessions",
            2,
        ),
        (CLEAN.encode("utf-16-le"), "encoding", "encoding='utf-16-le'", "sessions", 2),
    ],
)
def test_doubt_is_a_message_and_a_setting_ends_it(read, content, message, setting, field, value):
    with pytest.raises(RetainerError, match=message):
        read({"data.csv": content})
    rows, _ = read({"data.csv": content}, f"[files]\n{setting}")
    assert rows["data"][0][field] == value


def test_a_workbook_names_its_sheet_and_its_rows(read):
    book = {"data.xlsx": workbook(Notes={1: ["hello"]}, Usage=SHEET | {9: ["009", "soon"]})}
    with pytest.raises(RetainerError, match="several sheets"):
        read(book)
    rows, report = read(book, "[files.data]\nsheet = 'Usage'")
    assert rows["data"] == ROWS
    assert [row.line for row in report.files[0].examples] == [9]


@pytest.mark.parametrize("name", ["data.csv.gz", "data.zip", "data.parquet", "data.xlsx"])
def test_a_damaged_file_is_a_message(read, name):
    with pytest.raises(RetainerError, match=f"Cannot read .*{name}"):
        read({name: gzip.compress(CLEAN.encode())[:30]})


@pytest.mark.parametrize("block_chars", [100, 157, 1000])
def test_blocks_keep_rows_and_line_numbers(read, monkeypatch, block_chars):
    monkeypatch.setattr(formats, "BLOCK_CHARS", block_chars)
    lines = [f'{n},2026-03-04,{n},1,"two\nlines"' for n in range(60)]
    lines[20], lines[40] = '20,2026-03-04,"20,1,x', "40,2026-03-04,-1,1,x"
    rows, report = read({"data.csv": "\n".join([f"{HEADER},note", *lines])})
    assert [row["seconds"] for row in rows["data"]] == [n for n in range(60) if n not in (20, 40)]
    assert [row.line for row in report.files[0].examples] == [42, 81]


def test_a_number_can_stand_for_a_gap_in_any_format(read):
    frame = pl.DataFrame(ROWS).fill_null(-1)
    for name, content in {"data.csv": frame.write_csv(), "data.parquet": frame}.items():
        rows, report = read({name: content}, "files.null_values = '-1'")
        assert (rows["data"], report.rejected) == (ROWS, 0)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("data.xlsx", workbook(A={1: HEADER.split(","), 2: ["1", "4.3.2026", 1.234, "1.234"]})),
        ("data.json", '{"subscriber_id":1,"date":"4.3.2026","seconds":1.234,"sessions":"1.234"}'),
    ],
)
def test_a_declared_decimal_comma_leaves_true_numbers_alone(read, name, content):
    (row,) = read({name: content}, "files.decimal = ','")[0]["data"]
    assert (row["seconds"], row["sessions"]) == (1.234, 1234)


def test_a_point_among_decimal_commas_is_not_guessed_at(read):
    rows = [f'{n},2026-03-04,"1,5",1' for n in range(30)]
    with pytest.raises(RetainerError, match=r"line 32: '1\.234'"):
        read({"data.csv": "\n".join([HEADER, *rows, "99,2026-03-04,1.234,1"])})


def test_a_json_array_is_named(read):
    with pytest.raises(RetainerError, match="JSON array"):
        read({"data.json": json.dumps(ROWS)})
