"""`[files]` mappings, telling files apart, and what becomes of bad rows."""

import re
import tomllib

import polars as pl
import pytest

from retainer.files.report import report_lines
from retainer.schemas.errors import RetainerError
from retainer.settings.files import EXAMPLE
from retainer.settings.load import parse_settings

DAY = {"subscriber_id": "1", "date": "2026-03-04"}
CALLS = "subscriber_id,date,out_calls\n1,2026-03-04,3\n"
MIXED = """
[files.calls]
match = "CDR*"
rows = "events"
columns = { subscriber_id = "msisdn", date = 2, direction = "way", seconds = "minutes" }
keep = { kind = "voice" }
scale = { seconds = 60 }
limits = { seconds = { max = 7200 } }
[files.data]
match = "cdr*"
rows = "events"
columns = { subscriber_id = 1, date = 2, down_bytes = "MB" }
keep = { 3 = ["data"] }
scale = { down_bytes = 1e6 }
"""


def test_a_mixed_log_is_split_converted_and_summed_over_files(read):
    head, at = "MSISDN,Start,Kind,Way,Minutes,MB\n", "1,2026-03-04 10:00"
    rows, report = read(
        {
            "cdr_a.csv": f"{head}{at},Voice,MO,1.5,\n{at},data,,,2\n{at},voice,MO,121,\n{at},x,,,",
            "cdr_b.csv": f"{head}{at},voice,MO,1,\n{at},voice,MT,2,\n{at},voice,,,\n{at},data,,,.5",
        },
        MIXED,
    )
    totals = {"out_calls": 3, "out_seconds": 150, "in_calls": 1, "in_seconds": 120}
    assert rows["calls"] == [DAY | totals]
    assert rows["data"] == [DAY | {"sessions": 2, "down_bytes": 2.5e6}]
    counts = [(file.read, file.filtered, file.rejected) for file in report.files]
    assert counts == [(4, 2, 0), (4, 1, 1), (4, 3, 0), (4, 3, 0)]
    assert report.files[0].examples[0].reason == "seconds is above 7200: 121"


def test_repeated_days_must_be_declared(read):
    files = {"calls.csv": "subscriber_id,date,seconds\n1,2026-03-04,10\n1,2026-03-04,30\n"}
    with pytest.raises(RetainerError, match='rows = "events"'):
        read(files)
    rows, _ = read(files, "files.calls.rows = 'events'")
    assert rows["calls"] == [DAY | {"out_calls": 2, "out_seconds": 40}]
    rows, _ = read(files, "files.calls.rows = 'totals'")
    assert rows["calls"] == [DAY | {"out_seconds": 30}]


def test_totals_by_direction_and_copies_are_no_conflict(read):
    text = "subscriber_id,date,direction,calls\n1,2026-03-04,in,2\n1,2026-03-04,out,5\n"
    rows, report = read({"calls/a.csv": text, "calls/b.csv": text})
    assert rows["calls"] == [DAY | {"out_calls": 5, "in_calls": 2}]
    assert not report.notes


def test_monthly_sightings_take_details_from_the_catalogue(read):
    rows, report = read(
        {
            "handsets.csv": "subscriber_id,month,imei,brand,model,price\n"
            "1,2026-01,012345678901234,,,\n1,202602,,BIRCH,b2,\n1,Mar 2026,,,B2,99\n"
            "1,2026-04,,Elm,B2,\n1,2026-05,99999999,,,\n",
            "tac.csv": "TAC,Brand,Model,Price\n1234567,Alder,A1,100\n,Birch,B2,$200\n",
        },
        "[files]\nhandsets.columns={date=2, tac='imei'}\ncatalogue.path='history/tac.csv'",
    )
    assert [(row["date"], row["brand"], row.get("price")) for row in rows["handsets"]] == [
        ("2026-01-01", "Alder", 100),
        ("2026-02-01", "BIRCH", 200),
        ("2026-03-01", "Birch", 99),
        ("2026-04-01", "Elm", None),
    ]
    assert "catalogue does not give it" in report.files[-1].examples[0].reason


@pytest.mark.parametrize("name", ["Calls 2026.CSV", "calls/data_0.csv", "data/calls.csv", "x.csv"])
def test_a_file_is_told_by_name_folder_or_columns(read, name):
    rows, _ = read({name: CALLS})
    assert rows["calls"] == [DAY | {"out_calls": 3}]


def test_other_files_are_skipped_with_a_note(read):
    files = dict.fromkeys(["calls.csv", "calls.csv.bak", "roaming.csv"], CALLS) | {
        "notes.txt": "Hi"
    }
    rows, report = read(files, "files.calls.rows = 'events'")
    assert rows["calls"] == [DAY | {"out_calls": 3}]
    assert sum(note.startswith("Skipped") for note in report.notes) == 3


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (",2026-03-04,1", "subscriber_id is missing"),
        (f"{'9' * 129},2026-03-04,1", "subscriber_id has over 128 characters"),
        ("8.61391E+12,2026-03-04,1", "subscriber_id was rounded by a spreadsheet"),
        ("subscriber_id,date,out_calls", "subscriber_id repeats the header"),
        ("Total,2026-03-04,1", "subscriber_id marks a row of totals"),
        ("2,2026-02-29,1", "date is not a date: 2026-02-29"),
        ("2,2026-03,1", "date is not a date"),
        ("2,2999-01-01,1", "date is after tomorrow"),
        ("2,1969-12-31,1", "date is before 1970"),
        ("2,2026-03-04,-1", "out_calls is below 0"),
        ("2,2026-03-04,inf", "out_calls is above"),
        ("2,2026-03-04,=1+1", "out_calls is not a number"),
        ("2,2026-03-04,1,1", "has 4 cells, not 3"),
        ("2,2026-03", "has 2 cells, not 3"),
    ],
)
def test_a_bad_row_is_counted_shown_and_saved(read, tmp_path, row, reason):
    rows, report = read({"calls.csv": f"{CALLS}\n{row}\n3,2026-03-05,1"})
    assert [good["subscriber_id"] for good in rows["calls"]] == ["1", "3"]
    assert (report.read, report.rejected) == (3, 1)
    assert report_lines(report)[-1].startswith(f"  line 4: {reason}")
    (saved,) = tmp_path.glob(".retainer/rejected/*")
    assert pl.read_csv(saved).select("line", "row").rows() == [(4, row)]


def test_json_lines_reject_what_files_cannot_do(read):
    good = '{"subscriber_id": 1, "date": "2026-03-04", "out_calls": 3'
    rows, report = read({"calls.jsonl": f'{good}}}\n{good}\n[]\n{good}, "correction": true}}'})
    assert rows["calls"] == [DAY | {"out_calls": 3}]
    assert [row.line for row in report.files[0].examples] == [2, 3, 4]


def test_cells_cannot_steer_the_terminal(read):
    _, report = read({"calls.csv": CALLS + "2,\x1b[2J,1"})
    assert report_lines(report)[-1].endswith(r"\x1b[2J")


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ("columns.date = 'dat'", "no column 'dat'. Did you mean 'date'"),
        ("columns.date = 9", "no column 9"),
        ("scale.secs = 60", "files.calls.scale: 'secs'"),
        ("header = false", "no column for subscriber_id"),
        ("encoding = 'hex'", "no such encoding"),
        ("date_format = '%H'", "date_format"),
        ("drop.out_calls = 3", "No usable rows"),
    ],
)
def test_a_wrong_mapping_names_the_cause(read, toml, message):
    with pytest.raises(RetainerError, match=message):
        read({"calls.csv": CALLS}, f"[files.calls]\n{toml}")


def test_the_example_is_comments_around_valid_settings():
    assert tomllib.loads(EXAMPLE) == {}
    live = re.sub(r"(?m)^# ?", "", EXAMPLE.split("\n", 1)[1])
    assert parse_settings(tomllib.loads(live)).files.calls[0].scale == {"seconds": 60}
