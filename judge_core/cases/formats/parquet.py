"""Parquet files, a few pages at a time however large their row groups are."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from judge_core.cases.batching import CHUNK_BYTES, CHUNK_ROWS
from judge_core.cases.formats.arrow import from_arrow
from judge_core.cases.formats.table import Table
from judge_core.cases.roles import Columns
from judge_core.location import Location

FIRST_ROWS = 256


@contextmanager
def open_parquet(file: Location) -> Iterator[Any]:
    with pa.OSFile(file.path) if file.is_local else file.fs.open(file.path, "rb", cache_type="none") as data:
        yield pq.ParquetFile(data, pre_buffer=False, buffer_size=1 << 20)


def read_parquet(file: Location, columns: Columns) -> Table:
    with open_parquet(file) as parquet:
        schema = from_arrow(pa.Table.from_batches([], parquet.schema_arrow)).schema
    return Table(schema, lambda _: parquet_frames(file))


def parquet_frames(file: Location) -> Iterator[pl.DataFrame]:
    """The footer's sizes say little of dictionary-encoded text, so each read is also sized by the one before it."""
    with open_parquet(file) as parquet:
        groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
        widest = max((group.total_byte_size // max(group.num_rows, 1) for group in groups), default=0)
        most = min(CHUNK_ROWS, CHUNK_BYTES // (widest + 1) + 1)
        for batch in parquet.iter_batches(min(most, FIRST_ROWS), use_threads=False):
            fitting = CHUNK_BYTES * len(batch) // max(batch.get_total_buffer_size(), 1) + 1
            parquet.reader.set_batch_size(min(most, fitting, 4 * len(batch) + FIRST_ROWS))
            yield from_arrow(batch)
