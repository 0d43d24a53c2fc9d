"""Finds the files under the paths that a user gives, and opens them through gzip and zip."""

import gzip
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import IO, Literal, TypeAlias, cast

from retainer.history.simulator import MARKER
from retainer.schemas.errors import RetainerError

Format: TypeAlias = Literal["csv", "parquet", "jsonl", "workbook"]

_FORMATS: dict[str, Format] = {
    **dict.fromkeys((".csv", ".tsv", ".txt"), "csv"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), "workbook"),
}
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
        return _FORMATS.get(PurePath(self.name.name.lower().removesuffix(".gz")).suffix)

    @property
    def is_gzipped(self) -> bool:
        return self.name.suffix.lower() == ".gz"

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with _unpacking(self.name), ExitStack() as stack:
            stream: IO[bytes] = stack.enter_context(self.path.open("rb"))
            if self.member:
                stream = stack.enter_context(zipfile.ZipFile(stream).open(self.member))
            yield cast(IO[bytes], gzip.GzipFile(fileobj=stream)) if self.is_gzipped else stream

    def whole(self) -> Path | bytes:
        """For the formats that cannot be read front to back."""
        if not self.member and not self.is_gzipped:
            return self.path
        with self.open() as stream:
            return stream.read()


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
        names = sorted(entry.filename for entry in archive.infolist() if not entry.is_dir())
    return [n for n in names if not any(part.startswith(_NEVER_DATA) for part in PurePath(n).parts)]


@contextmanager
def _unpacking(name: PurePath) -> Iterator[None]:
    try:
        yield
    # zipfile raises RuntimeError for a password, or a compression method that it lacks.
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise RetainerError(f"Cannot read {name}: {error}") from None
