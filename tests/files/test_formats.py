"""What Spark, Hive, pandas and Avro's writers produce."""

import gzip
import io
import random
import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import polars as pl
import pytest

from retainer.files.discovery import find_files, one_file
from retainer.files.formats import read_batches
from retainer.files.tables import read_table
from retainer.schemas.errors import RetainerError
from retainer.settings.dialect import FileDialect
from retainer.settings.root import Settings
from tests.files.writers import avro, workbook

# One row each, written by PyArrow: Polars can write neither INT96 nor a fixed offset.
SAMPLES = Path(__file__).with_name("samples")
EVENING = datetime(2025, 2, 14, 3, 4, 5, tzinfo=UTC)  # of the 13th, in Winnipeg
WINNIPEG = 'time_zone = "America/Winnipeg"\n'
ROW = {"subscriber_id": "4915112345678", "date": "2025-02-13", "seconds": 62.5}
MAPPED = WINNIPEG + "files.data.columns = { subscriber_id = 'party.msisdn' }"


def session(codec, count=1):
    party = {"type": "record", "name": "P", "fields": [{"name": "msisdn", "type": "long"}]}
    fields = {
        "party": party,
        "date": {"type": "long", "logicalType": "timestamp-micros"},
        "seconds": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 3},
        "sessions": ["null", "int"],
    }
    record = {"party": {"msisdn": 4915112345678}, "date": EVENING, "seconds": Decimal("62.5")}
    return avro(fields, [record] * count, codec, sync_interval=100, sync_marker=b"s" * 16)


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "zstandard", "bzip2", "xz"])
def test_avro(read, codec):
    assert read({"data.avro": session(codec)}, MAPPED)[0]["data"] == [ROW]


def test_avro_records_are_numbered_across_blocks_and_batches(write, monkeypatch):
    monkeypatch.setattr("retainer.files.avro.BATCH_OBJECTS", 7)
    file = one_file(write({"data.avro.gz": gzip.compress(session("deflate", 30))}))
    assert [n for batch in read_batches(file, FileDialect()) for n in batch.lines] == [
        *range(1, 31)
    ]


@pytest.mark.parametrize("kind", ["avro", "parquet"])
def test_a_damaged_file_is_read_or_refused(write, kind):
    buffer, rng, refused = io.BytesIO(), random.Random(3), 0
    pl.DataFrame([ROW]).write_parquet(buffer)
    whole = session("null", 9) if kind == "avro" else buffer.getvalue()
    for _ in range(60):
        damaged = bytearray(whole)
        damaged[rng.randrange(len(whole))] = rng.randrange(256)
        try:
            list(read_batches(one_file(write({f"x.{kind}": damaged})), FileDialect()))
        except RetainerError:
            refused += 1
    assert refused > 5
    with pytest.raises(RetainerError, match="cut short"):
        list(read_batches(one_file(write({f"x.{kind}": whole[:-20]})), FileDialect()))


@pytest.mark.parametrize(
    ("msisdn", "seconds"),
    [
        (Decimal("4915112345678.00"), Decimal("62.500")),
        (b"4915112345678", b"62.5"),
        (4915112345678, timedelta(seconds=62.5)),
        ("4915112345678", time(0, 1, 2, 500_000)),
    ],
)
def test_parquets_own_types(read, msisdn, seconds):
    frame = pl.DataFrame([{"party": {"msisdn": msisdn}, "date": EVENING, "seconds": seconds}])
    assert read({"data.parquet": frame}, MAPPED)[0]["data"] == [ROW]


def test_int96_and_fixed_offsets_are_instants(write):
    def row(path):
        return read_table(path, Settings()).frame.row(0, named=True)

    assert row(SAMPLES / "int96.parquet") == {"start": EVENING, "leg.end": EVENING}
    key = str(uuid.UUID(int=2**127))
    assert row(SAMPLES / "offsets.parquet") == {"india": EVENING, "leg.end": EVENING, "key": key}
    local = EVENING.replace(tzinfo=None)
    frame = pl.DataFrame({"start": [local]}, {"start": pl.Datetime("ns")})
    assert row(write({"t.parquet": frame})) == {"start": local}


def test_folders_are_columns(read):
    one = pl.DataFrame({"subscriber_id": ["1"], "sessions": [1]})
    rows, report = read(
        {
            "data/date=2025-02-14 03%3A04%3A05Z/part-0.parquet": one,
            "data/year=2025/month=2/day=1/part-0.parquet": one,
            "data/date=2025-02-09/own.parquet": one.with_columns(Date=date(2025, 2, 2)),
            "data/date=__HIVE_DEFAULT_PARTITION__/part-0.parquet": one,
        },
        WINNIPEG,
    )
    assert sorted(row["date"] for row in rows["data"]) == ["2025-02-01", "2025-02-02", "2025-02-13"]
    assert [row.reason for file in report.files for row in file.examples] == ["date is missing"]


def test_a_partition_is_the_same_from_any_path_that_leads_to_it(write):
    file = write({"run=1/t/dt=5/plan=A%2FB/0.csv": ""}) / "run=1/t/dt=5/plan=A%2FB/0.csv"
    for given in (file, *file.parents[:3]):
        assert find_files([given])[0].partitions == {"dt": "5", "plan": "A/B"}


def test_files_without_an_ending(read):
    frame = pl.DataFrame([ROW])
    parts = {
        "data/000000_0": frame,
        "data/export": avro({"subscriber_id": "int", "date": "int", "seconds": "int"}, []),
        "data/part-00001": frame.write_ndjson(),
        "data/000002_0.gz": gzip.compress(frame.write_csv(separator="\x01").encode()),
        "data/half.parquet.tmp": frame,
        "data/LICENSE": "Ours",
    }
    rows, report = read(parts)
    assert (rows["data"], report.read, len(report.files)) == ([ROW], 3, 4)
    with pytest.raises(RetainerError, match="ORC is not read"):
        read({"data/000003_0": b"ORC\n\x06"})


def test_a_workbooks_durations(read):
    styles = '<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="46"/></cellXfs></styleSheet>'
    lengths = [62.5, 26 * 3600 + 5]
    sheet = {1: list(ROW)} | {
        at: [str(at), "2025-02-13", timedelta(seconds=s)] for at, s in enumerate(lengths, 2)
    }
    rows, _ = read({"data.xlsx": workbook({"xl/styles.xml": styles}, A=sheet)})
    assert [row["seconds"] for row in rows["data"]] == lengths


def test_nan_in_json_is_a_gap(read):
    line = '{"subscriber_id": "4915112345678", "date": 20132, "seconds": 62.5, "sessions": NaN}'
    assert read({"data.jsonl": line})[0]["data"] == [ROW]
