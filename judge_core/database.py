"""DuckDB connections, set up alike wherever the product opens one."""

import tempfile
import uuid
from pathlib import Path

import duckdb

from judge_core.location import Location


def connect(*places: Location, memory_limit: str | None = None) -> duckdb.DuckDBPyConnection:
    """An in-memory database that can read these places, never downloads extensions and spills to the temp folder."""
    config: dict[str, str | bool | int | float | list[str]] = {
        "autoinstall_known_extensions": False,
        "temp_directory": str(Path(tempfile.gettempdir()) / f"nightjudge-{uuid.uuid4().hex}"),
    }
    if memory_limit:
        config["memory_limit"] = memory_limit
    connection = duckdb.connect(config=config)
    connection.execute("set enable_progress_bar = false; set global timezone = 'UTC'")
    for filesystem in {place.fs for place in places if not place.is_local}:
        from judge_core.s3_for_queries import S3ForQueries

        connection.register_filesystem(S3ForQueries(**filesystem.storage_options))
    return connection


def literal(text: str) -> str:
    """Text as a SQL string literal, for the places where DuckDB takes no parameter."""
    return "'" + text.replace("'", "''") + "'"
