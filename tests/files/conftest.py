import tomllib

import polars as pl
import pytest

from retainer.files.history import open_history
from retainer.settings.load import parse_settings


@pytest.fixture(autouse=True)
def _work_in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def write(tmp_path):
    """Writes {name: text, bytes or frame} into a history folder, and returns the folder."""

    def write(files):
        for name, content in files.items():
            path = tmp_path / "history" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, pl.DataFrame):
                content.write_parquet(path)
            else:
                path.write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "history"

    return write


@pytest.fixture
def read(write):
    """Gives ({source: rows}, report) for those files and settings. A row has no null fields."""

    def read(files, toml=""):
        settings = parse_settings(tomllib.loads(toml))
        with open_history([write(files)], settings) as history:
            rows = {
                source: [
                    {name: _plain(cell) for name, cell in row.items() if cell is not None}
                    for frame in history.messages(source)
                    for row in frame.iter_rows(named=True)
                ]
                for source in settings.sources
            }
            return rows, history.report

    return read


def _plain(cell):
    return cell.isoformat() if hasattr(cell, "isoformat") else cell
