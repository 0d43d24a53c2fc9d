import pytest

from retainer.insights.database import open_database


@pytest.fixture
def database(tmp_path):
    with open_database(tmp_path / "store") as database:
        yield database
