import pytest

from loadstone.tables.reading.columns import read_table
from loadstone.tables.reading.options import Options


@pytest.fixture
def read(tmp_path):
    """Read some text, or some bytes, as a file."""

    def read(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, Options(**options))

    return read
