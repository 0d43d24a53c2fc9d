"""Finds the files under the paths that a user gives, and opens them through gzip and zip."""

import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from pathlib import Path, PurePath
from typing import IO, Any, Literal, TypeAlias
from urllib.parse import unquote

from retainer.files.limits import TooMuchError, check_packing
from retainer.history.simulator import MARKER
from retainer.schemas.errors import RetainerError

Format: TypeAlias = Literal["csv", "parquet", "avro", "jsonl", "workbook", "orc"]

_FORMATS: dict[str, Format] = {
    **dict.fromkeys((".csv", ".tsv", ".txt"), "csv"),
    **dict.fromkeys((".parquet", ".pq", ".parq"), "parquet"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), "workbook"),
    ".avro": "avro",
    ".orc": "orc",
}
_MAGIC: dict[bytes, Format] = {
    rb"PAR1": "parquet",
    rb"Obj\x01": "avro",
    rb"ORC[\x00-\x1f]": "orc",
    rb'\{\s*"': "jsonl",
}
_PART = re.compile(r"part-[\w-]+(\.c[0-9]+)?|[0-9]{6}_[0-9]+(_copy_[0-9]+)?")  # Spark's and Hive's
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_NEVER_DATA = (".", "_", "~$", MARKER, "retainer.toml")  # how such names start


@dataclass(frozen=True)
class File:
    path: Path
    given: Path  # what the user named: this file, or a folder above it
    member: str | None = None  # within a zip archive

    def __str__(self) -> str:
        return str(self.name)

    @property
    def name(self) -> PurePath:
        return self.path / self.member.lstrip("/") if self.member else self.path

    @property
    def format(self) -> Format | None:
        """By its ending, or by its content if it has none. `calls.parquet.tmp` has no format."""
        name = PurePath(self.name.name.lower().removesuffix(".gz"))
        if _PART.fullmatch(name.name):
            return self.format_by_content or "csv"
        return _FORMATS.get(name.suffix) if name.suffix else self.format_by_content

    @cached_property
    def format_by_content(self) -> Format | None:
        if self.path.is_file():  # a pipe can be read only once
            with suppress(RetainerError), self.open() as stream:
                start = stream.read(16)
                return next((own for magic, own in _MAGIC.items() if re.match(magic, start)), None)
        return None

    @cached_property
    def partitions(self) -> dict[str, str]:
        """The `key=value` folders that it is in. A value is "" where Hive had none."""
        top = self.path.parent if self.path == self.given else self.given
        above = takewhile(lambda folder: "=" in folder, reversed(top.absolute().parts))
        folders = [*reversed(list(above)), *self.name.parent.relative_to(top).parts]
        # A name need not be UTF-8.
        pairs = (folder.encode(errors="replace").decode().partition("=") for folder in folders)
        found = {
            unquote(key): "" if value == _NO_VALUE else unquote(value)
            for key, mark, value in pairs
            if key and mark
        }
        calendar = [found.get(part, "") for part in ("year", "month", "day")]
        if all(map(str.isdecimal, calendar)):
            found.setdefault("date", "-".join(part.zfill(2) for part in calendar))
        return found

    @property
    def is_gzipped(self) -> bool:
        return self.name.suffix.lower() == ".gz"

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with _unpacking(self.name), ExitStack() as stack:
            stream: Any = stack.enter_context(self.path.open("rb"))
            if self.member:
                stream = stack.enter_context(zipfile.ZipFile(stream).open(self.member))
            if self.is_gzipped:
                stream = gzip.GzipFile(fileobj=stream)
            if self.member or self.is_gzipped:
                stream = io.BufferedReader(_Unpacked(stream, self))
            yield stream

    def whole(self) -> Path | bytes:
        """For the formats that cannot be read front to back."""
        if not self.member and not self.is_gzipped:
            return self.path
        with self.open() as stream:
            return stream.read()


class _Unpacked(io.RawIOBase):
    """Stops once a file has unpacked to too much."""

    def __init__(self, stream: io.BufferedIOBase, file: File) -> None:
        self._stream, self._name = stream, file.name
        self._packed, self._unpacked = file.path.stat().st_size, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._stream.readinto(buffer)
        self._unpacked += count
        with _unpacking(self._name):
            check_packing(self._unpacked, self._packed)
        return count


def find_files(paths: Sequence[Path]) -> list[File]:
    """Each file once, however many of the paths lead to it."""
    found: dict[tuple[Path, str | None], File] = {}
    for given in paths:
        if not given.exists():
            raise RetainerError(f"There is no file or folder called {given}.")
        for path in _walk(given) if given.is_dir() else [given]:
            for member in _members(path):
                found.setdefault((path.resolve(), member), File(path, given, member))
    return list(found.values())


def one_file(path: Path) -> File:
    files = find_files([path])
    if len(files) != 1:
        raise RetainerError(f"{path} holds {len(files)} files, and exactly one is needed.")
    return files[0]


def _walk(folder: Path) -> Iterator[Path]:
    with _unpacking(folder):
        paths = sorted(path for path in folder.iterdir() if not path.name.startswith(_NEVER_DATA))
    for path in paths:
        yield from _walk(path) if path.is_dir() else [path]


def _members(path: Path) -> Sequence[str | None]:
    if path.suffix.lower() != ".zip":
        return [None]
    with _unpacking(path), zipfile.ZipFile(path) as archive:
        check_packing(sum(entry.file_size for entry in archive.infolist()), path.stat().st_size)
        names = sorted(entry.filename for entry in archive.infolist() if not entry.is_dir())
    return [n for n in names if not any(part.startswith(_NEVER_DATA) for part in PurePath(n).parts)]


@contextmanager
def _unpacking(name: PurePath) -> Iterator[None]:
    try:
        yield
    # zipfile raises RuntimeError for a password, or a compression method that it lacks.
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, TooMuchError) as error:
        raise RetainerError(f"Cannot read {name}: {error}") from None
