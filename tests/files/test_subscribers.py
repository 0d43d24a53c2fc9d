"""Ids, consent and attributes in files. A backfill and `send` must make the same of them."""

import datetime
import decimal
import tomllib

import polars as pl
import pytest

from retainer.files.history import open_history
from retainer.files.preview import preview
from retainer.files.report import report_lines
from retainer.jobs import send
from retainer.kafka.decoder import Decoder
from retainer.profiles.batch import Profiles
from retainer.profiles.merge import merge
from retainer.schemas.days import clock_ms
from retainer.schemas.errors import RetainerError
from retainer.settings.load import parse_settings
from tests.builders import record

NUMBER = "447700900001"


@pytest.fixture(params=["backfill", "send"])
def load(request, write):
    """Gives ({id: details}, report)."""

    def load(files, toml=""):
        settings = parse_settings(tomllib.loads(toml))
        with open_history([write(files)], settings) as history:
            [changes] = history.chunks()
            if request.param == "send":
                fetched = [
                    [
                        record(settings.kafka.topic(source), value, timestamp=clock_ms())
                        for _, value in send.to_messages(frame, source, settings)
                    ]
                    for source, frame in send.in_order(history)
                ]
                decoded = Decoder(settings).decode(fetched, clock_ms())
                assert [d for d in decoded.dead_letters if d.kind != "no_known_field"] == []
                changes = decoded.changes
        profiles = Profiles.blank(changes.ids)
        merge(profiles, changes)
        return dict(zip(profiles.ids, profiles.details, strict=True)), history.report

    return load


def opted_out(found):
    return {name for name, details in found.items() if details.opted_out("opted_out")}


def test_a_bad_cell_costs_that_cell_and_a_bad_date_all_but_an_opt_out(load):
    found, report = load(
        {
            "subscribers.csv": "subscriber_id,date,age,plan,OPTED OUT\n"
            "a,2026-03-04,unknown,gold,Y\nb,2026-03-04,200,gold,no\nc,soon,30,gold,true\n"
            "d,2999-01-01,30,gold,1\ne,soon,30,gold,false\nf,2026-03-04,30,gold,perhaps\n"
        }
    )
    assert opted_out(found) == set("acd")
    assert {name: (d.attribute("age"), d.attribute("plan")) for name, d in found.items()} == {
        "a": (None, "gold"), "b": (None, "gold"), "c": (None, None), "d": (None, None),
        "f": (30, "gold"),
    }  # fmt: skip
    shown = "\n".join(report_lines(report))
    assert "4 rejected, 2 bad cells left out" in shown
    assert "line 2: age is not a number: unknown" in shown
    assert report.files[0].saved_to.read_text().count("\n") == 7


def test_either_of_two_columns_of_opt_outs_counts(load):
    found, _ = load({"subscribers.csv": "subscriber_id,opted_out,Opted Out\na,n,y\nb,y,\nc,n,n\n"})
    assert opted_out(found) == set("ab")


def test_an_undated_opt_out_is_not_dated_by_the_usage_beside_it(load):
    found, _ = load(
        {
            "calls.csv": "subscriber_id,date,out_calls\na,2026-01-05,1\n",
            "subscribers_1.csv": "subscriber_id,opted_out\na,true\n",
            "subscribers_2.csv": "subscriber_id,date,opted_out,opted_in\na,2026-03-04,f,2026-03-01",
        }
    )
    assert opted_out(found) == {"a"}


def test_only_a_later_opt_in_that_has_happened_lifts_it(load):
    times = ["2026-03-04 08:59", "2026-03-04 09:01", "2026-03-04", "2026-03-05", "2999-01-01"]
    rows = "".join(f"{n},2026-03-04 09:00,true,\n{n},,,{when}\n" for n, when in enumerate(times))
    found, report = load({"subscribers.csv": "subscriber_id,date,opted_out,opted_in\n" + rows})
    assert opted_out(found) == set("024")
    assert [row.reason for row in report.files[0].examples] == [
        "opted_in is in the future: 2999-01-01"
    ]


@pytest.mark.parametrize(
    ("earlier", "later", "toml"),
    [
        ("2026-03-04 08:00:00", "2026-03-04 08:00:01", ""),
        ("2026-03-04T08:00:00.25", "2026-03-04T08:00:00.5", ""),
        ("3/24/26 11:30 AM", "3/24/26 1:05 PM", ""),
        ("2026-03-04T13:00+05:00", "2026-03-04T09:00Z", ""),
        ("2026-03-03T16:00Z", "2026-03-04 02:00", 'time_zone = "Asia/Tokyo"'),
        ("20260304080000", "20260304130000", ""),
        ("1772611200", "1772629200000", ""),
        ("46085.25", "46085.5", ""),
        ("04|03|2026|0800", "04|03|2026|1300", 'files.date_format = "%d|%m|%Y|%H%M"'),
    ],
)
def test_a_later_time_on_the_same_day_wins(load, earlier, later, toml):
    rows = f"a,{earlier},9\na,{later},1\nb,{later},1\nb,{earlier},9\n"
    found, _ = load({"subscribers.csv": "subscriber_id,date,lines\n" + rows}, toml)
    assert [details.attribute("lines") for details in found.values()] == [1, 1]
    assert found["a"].attributes["lines"].at_ms % 1000 == 500 * ("00.5" in later)


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_parquets_own_times_order_a_day(load, zone):
    times = pl.Series([datetime.datetime.fromisoformat(f"2026-03-04 {h}:00") for h in (13, 10)])
    rows = {"subscriber_id": "a", "date": times.dt.replace_time_zone(zone), "lines": [1, 9]}
    assert load({"subscribers.parquet": pl.DataFrame(rows)})[0]["a"].attribute("lines") == 1


def test_a_whole_number_is_one_category(load):
    found, _ = load({"subscribers.csv": "subscriber_id,star_level\na,4.0\nb,4\nc,4.5\nd,4.00\n"})
    assert [details.attribute("star_level") for details in found.values()] == ["4", "4", "4.5", "4"]


@pytest.mark.parametrize(
    "ids",
    [
        [f"{NUMBER}.0", f" {NUMBER}", f"'{NUMBER}", f'="{NUMBER}"', "4.47700900001E11"],
        [NUMBER.encode()],
        [float(NUMBER)],
        [int(NUMBER)],
        [decimal.Decimal(f"{NUMBER}.00")],
    ],
    ids=lambda ids: type(ids[0]).__name__,
)
def test_ids_of_any_type_are_the_same_text(load, ids):
    found, report = load({"subscribers.parquet": pl.DataFrame({"subscriber_id": ids, "age": 30})})
    assert (list(found), report.rejected) == ([NUMBER], 0)


@pytest.mark.parametrize(
    "ids",
    [
        pl.Series(["7", "4E+11", "4,477E+11"]),
        pl.Series([7.0, 8.9441e18, 8.9442e18]),
        pl.Series([7, 447700900001, 447800900002], dtype=pl.Float32),
    ],
    ids=lambda ids: str(ids.dtype),
)
def test_rounded_ids_are_rejected(load, ids):
    found, report = load({"subscribers.parquet": pl.DataFrame({"subscriber_id": ids, "age": 30})})
    assert list(found) == ["7"]
    assert ["rounded" in row.reason for row in report.files[0].examples] == [True, True]


SPELLINGS = {
    "calls/1.csv": "subscriber_id,date,out_calls\n447700900123,2026-03-04,2\n",
    "calls/2.csv": "subscriber_id,date,out_calls\n7700900123,2026-03-05,2\n",
    "data.csv": "subscriber_id,date,sessions\n+447700900123,2026-03-04,2\n",
    "subscribers.csv": "subscriber_id,opted_out\n07700 900123,true\n",
}


def test_a_country_makes_one_subscriber(load):
    found, _ = load(SPELLINGS, 'country = "GB"')
    assert list(found) == list(opted_out(found)) == ["+447700900123"]


@pytest.mark.parametrize("names", [list(SPELLINGS), ["calls/1.csv", "calls/2.csv"]])
@pytest.mark.parametrize("country", [None, "GB"])
def test_check_tells_of_several_spellings_unless_a_country_is_set(write, names, country):
    folder = write({name: SPELLINGS[name] for name in names})
    with open_history([folder], parse_settings({"country": country})) as history:
        assert ("one number in several spellings" in str(preview(history))) == (country is None)


@pytest.mark.parametrize(("bad_rows", "fails"), [(["a,,,x"], False), (["a,soon,1"] * 3, True)])
def test_over_a_hundredth_of_one_source_rejected_is_a_failure(read, bad_rows, fails):
    calls = [f"{n},2026-03-04,1" for n in range(200)] + bad_rows + ["Total,,200"] * 5
    _, report = read(
        {
            "calls.csv": "\n".join(["subscriber_id,date,out_calls", *calls]),
            "data.csv": "subscriber_id,date,sessions" + "\na,2026-03-04,1" * 5000,
        }
    )
    if fails:
        with pytest.raises(RetainerError, match="3 of 208 rows of calls"):
            report.check_rejections()
    else:
        report.check_rejections()
        assert report.rejected == 6
