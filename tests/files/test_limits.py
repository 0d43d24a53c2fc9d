"""Small files that ask for a great deal are refused in words, and in little memory."""

import gzip
import io
import json
import subprocess
import sys
import zipfile

import polars as pl
import pytest

from retainer.files import formats, report
from retainer.schemas.errors import RetainerError
from tests.files.writers import avro, workbook

HEADER = "subscriber_id,date,seconds,sessions"
MOST_MB = 600
# Prints each file's refusal, and the peak memory so far. A runaway ends at the limit.
READER = """
import json, pathlib, re, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (3 * 2**30, 3 * 2**30))
from retainer.files.discovery import one_file
from retainer.files.formats import read_batches
from retainer.schemas.errors import RetainerError
from retainer.settings.dialect import FileDialect
for path in pathlib.Path(sys.argv[1]).iterdir():
    try:
        said = [row.reason for b in read_batches(one_file(path), FileDialect()) for row in b.broken]
    except RetainerError as error:
        said = error
    peak = re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1]
    print(json.dumps([path.name, str(said)[:500], int(peak) // 1024]))
"""


def deflated(name, content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return buffer.getvalue()


def corners(far):
    cells = f'<row><c r="A1"><v>1</v></c></row><row><c r="{far}"><v>1</v></c></row>'
    return workbook({"xl/0.xml": f"<worksheet><sheetData>{cells}</sheetData></worksheet>"}, A={})


def parquet(cells):
    buffer = io.BytesIO()
    pl.select(x=cells).write_parquet(buffer, statistics=False, row_group_size=10**8)
    return buffer.getvalue()


def greedy_files():
    bad_rows = f"{HEADER}\n1,2,3,4\n".encode() + b"x\n" * 10_000_000
    nulls = {"type": "array", "items": "null"}
    return {
        "corner.xlsx": (corners("XFD1048576"), "stray cell"),
        "sparse.xlsx": (corners("T1048576"), "over 20,000,000 cells"),
        "bad.csv.gz": (gzip.compress(bad_rows[:60] + b"1,2,3,4\n" * 100 + bad_rows), "no rows"),
        "blank.csv.gz": (gzip.compress(b"a,b\n" + (b" " * 999 + b"\n") * 20_000), "250 times"),
        "bad.zip": (deflated("a.csv", bad_rows), "250 times"),
        "wide.csv": ("a," * 400_000, "10,000 columns"),
        "long.csv": ("a,b\n1," + "x" * 2**20 + "\n1,2\n", "1,048,576 characters"),
        "quotes.csv": ("a,b\n" + "1,2\n" * 100 + 'x","y\n' * 50_000, "never closed"),
        "deep.jsonl": ('{"a":' * 950 + "1" + "}" * 950, "nested over 32"),
        "deeper.jsonl": ('{"a":' + "[" * 50_000 + "]" * 50_000 + "}", "nested over 32"),
        "keys.jsonl": (json.dumps(dict.fromkeys(range(50_000), 1)), "2,000 keys"),
        "block.avro": (avro({"x": "bytes"}, [{"x": bytes(2**26)}], "zstandard"), "over 64 MB"),
        "packed.avro": (avro({"x": "bytes"}, [{"x": bytes(2**20)}] * 20, "deflate"), "250 times"),
        "nulls.avro": (avro({"x": nulls}, []), "array of empty values"),
        "page.parquet": (parquet(pl.lit("x" * 20_000_000)), "250 times"),
        "runs.parquet": (parquet(pl.repeat(None, 30_000_000, dtype=pl.Boolean)), "values for each"),
        "words.parquet": (
            parquet(pl.repeat("x" * 50_000, 20_000, dtype=pl.Categorical)),
            "its text",
        ),
    }


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_greedy_files_are_refused_in_little_memory(write):
    files = greedy_files()
    folder = write({name: content for name, (content, _) in files.items()})
    child = subprocess.run([sys.executable, "-c", READER, folder], capture_output=True, timeout=60)
    assert (child.returncode, child.stderr) == (0, b"")
    results = [json.loads(line) for line in child.stdout.splitlines()]
    assert len(results) == len(files)
    assert [(name, said) for name, said, _ in results if files[name][1] not in said] == []
    assert [(name, peak) for name, _, peak in results if peak > MOST_MB] == []


def test_a_file_with_hardly_a_good_row_is_given_up(read, monkeypatch):
    monkeypatch.setattr(report, "_MAX_REJECTED", 50)
    monkeypatch.setattr(formats, "BLOCK_CHARS", 400)
    good, bad = "1,2025-02-13,1,1\n", "1,soon,1,1\n"
    assert read({"data.csv": f"{HEADER}\n{good * 5}{bad * 60}"})[1].rejected == 60
    with pytest.raises(RetainerError, match=r"nearly all so far, were rejected\. Line 2: date is"):
        read({"data.csv": f"{HEADER}\n{bad * 200}{good}"})


def test_escape_codes_do_not_reach_the_terminal(write):
    folder = write({"data\x1b[2J.csv": "\x1b]0;title\x07,\x9b31m\n1,2\n"})
    command = [sys.executable, "-c", "from retainer.cli import main; main()", "check", folder]
    said = subprocess.run(command, capture_output=True, text=True, timeout=60).stderr
    assert "data\\x1b[2J.csv has no column" in said
    assert said.replace("\n", "").isprintable()
