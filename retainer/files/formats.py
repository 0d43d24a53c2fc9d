"""The one reader behind every command: any supported file, as batches of cells."""

import codecs
import io
import json
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import fastexcel
import msgspec
import polars as pl

from retainer.files.avro import read_avro
from retainer.files.batch import Batch, Rejected
from retainer.files.delimited import read_delimited
from retainer.files.discovery import File
from retainer.files.limits import MAX_LINE_CHARS
from retainer.files.objects import BATCH_OBJECTS, MAX_DEPTH, batch_of_objects
from retainer.files.parquet import read_parquet
from retainer.files.workbooks import read_workbook
from retainer.schemas.errors import RetainerError
from retainer.settings.dialect import FileDialect

BLOCK_CHARS = 32 * 2**20
_BLOCK_LINES = 500_000
_PIECE_CHARS = 2**18
_MAX_BROKEN = 100_000  # lines, if they are most of the file so far
_UNREADABLE = (
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
    fastexcel.FastExcelError,
    zipfile.BadZipFile,
    OSError,
    ValueError,
)

_decode_object = msgspec.json.Decoder(dict[str, object]).decode


def read_batches(file: File, dialect: FileDialect) -> Iterator[Batch]:
    """A file of no known format is taken for CSV. Its folders' `key=value` become columns."""
    rows = broken = 0
    try:
        for batch in _batches(file, dialect):
            rows, broken = rows + len(batch.lines), broken + len(batch.broken)
            if broken > max(_MAX_BROKEN, rows) and batch.broken:
                line, reason, _ = batch.broken[0]
                raise ValueError(
                    f"over {_MAX_BROKEN:,} lines, and most so far, are no rows. "
                    f"Line {line} {reason}."
                )
            yield _with_partitions(batch, file.partitions)
    except UnicodeError:
        raise RetainerError(
            f"{file} is not {dialect.encoding} text. Name its encoding under [files] in "
            'retainer.toml, as in encoding = "cp1252" or "utf-16".'
        ) from None
    except _UNREADABLE as error:
        why = str(error).partition("\n")[0]
        raise RetainerError(f"Cannot read {file}: {why}") from None


def _batches(file: File, dialect: FileDialect) -> Iterator[Batch]:
    decimal = dialect.decimal or "."
    match file.format or file.format_by_content:
        case "parquet":
            yield from read_parquet(file)
        case "avro":
            yield from read_avro(file, decimal)
        case "workbook":
            yield from read_workbook(file, dialect)
        case "orc":
            raise ValueError("ORC is not read. Export it as Parquet, Avro or CSV.")
        case "jsonl":
            for block in _blocks(file, dialect):
                for lines in block.iter_slices(BATCH_OBJECTS):
                    yield _json_lines(lines, decimal)
        case _:
            yield from read_delimited(_blocks(file, dialect), dialect)


def _with_partitions(batch: Batch, partitions: dict[str, str]) -> Batch:
    """A column of the file's own goes before a folder of the same name."""
    added = {name: value for name, value in partitions.items() if batch.position(name) is None}
    if not added or batch.lines.is_empty():
        return batch
    columns = [
        pl.repeat(value or None, len(batch.lines), dtype=pl.String, eager=True).alias(
            f"folder {at}"
        )
        for at, value in enumerate(added.values())
    ]
    return replace(batch, names=[*batch.names, *added], cells=batch.cells.hstack(columns))


def _blocks(file: File, dialect: FileDialect) -> Iterator[pl.DataFrame]:
    is_utf8 = codecs.lookup(dialect.encoding).name == "utf-8"
    with file.open() as stream:
        text = io.TextIOWrapper(stream, "utf-8-sig" if is_utf8 else dialect.encoding)
        first_line = 1
        while block := _next_block(text):
            lines = pl.read_lines(block, name="text")
            numbers = pl.int_range(first_line, first_line + len(lines), dtype=pl.UInt64)
            yield lines.with_columns(line=numbers)
            first_line += len(lines)


def _next_block(text: io.TextIOWrapper) -> bytes:
    pieces: list[bytes] = []
    chars = lines = 0
    while chars < BLOCK_CHARS and lines < _BLOCK_LINES:
        if not (piece := text.read(min(_PIECE_CHARS, BLOCK_CHARS))):
            break
        if not pieces and "\0" in piece[:2]:  # UTF-16 with no byte-order mark
            raise UnicodeError
        room = MAX_LINE_CHARS - len(piece.rpartition("\n")[2])
        line_end = text.readline(room + 1)
        if len(line_end.removesuffix("\n")) > room:
            raise ValueError(f"a line has over {MAX_LINE_CHARS:,} characters.")
        pieces.append((piece + line_end).encode())
        chars, lines = chars + len(piece) + len(line_end), lines + pieces[-1].count(b"\n")
    return b"".join(pieces)


def _json_lines(block: pl.DataFrame, decimal: str) -> Batch:
    if block[0, "line"] == 1 and block[0, "text"].startswith("["):
        raise ValueError("it is a JSON array. Write one object on each line.")
    rows, lines, broken = [], [], []
    for text, line in block.filter(pl.col("text").str.contains(r"\S")).iter_rows():
        try:
            rows.append(_json_object(text))
            lines.append(line)
        except ValueError:
            broken.append(Rejected(line, "is not one JSON object", text))
        except RecursionError:
            broken.append(Rejected(line, f"is nested over {MAX_DEPTH} deep", text))
    batch = batch_of_objects(rows, lines, decimal)
    return replace(batch, broken=sorted(broken + batch.broken))


def _json_object(text: str) -> dict[str, Any]:
    try:
        return _decode_object(text)
    except msgspec.DecodeError as error:
        if "NaN" in text and isinstance(found := json.loads(text), dict):  # as Python writes a gap
            return found
        raise ValueError from error
