"""DuckDB, with one private file to read."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any


@contextmanager
def opened(data: bytes) -> Iterator[tuple[Any, str]]:
    """A connection, and the quoted path of a copy. It would take a user's own path for a glob or a URL."""
    import duckdb

    with TemporaryDirectory() as folder:
        path = Path(folder, "data")
        path.write_bytes(data)
        literal = "'" + str(path).replace("'", "''") + "'"
        connection = duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "temp_directory": "",
            }
        )
        connection.execute(
            f"SET enable_progress_bar = false; SET allowed_paths = [{literal}]; "
            "SET enable_external_access = false"
        )
        yield connection, literal
