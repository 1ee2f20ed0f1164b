"""Case frames as rows of the store's `cases` table, and back."""

import base64
from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from judge_core.cases import dtypes
from judge_core.cases.batching import joined
from judge_core.cases.dtypes import Schema, column
from judge_core.cases.formats.parquet import open_parquet, parquet_frames
from judge_core.cases.ids import SESSION_PREFIX, md5_sql
from judge_core.cases.roles import FIELDS
from judge_core.cases.sources import Source, reading
from judge_core.errors import UsageError
from judge_core.store.store import Store

TYPES_KEY = "nightjudge.metadata_types"
NO_SLICE = "(none)"
# The separator keeps ("ab", "c") apart from ("a", "bc"). A missing text counts as an empty one: CSV has only one.
QUESTION_HASH = "md5_number_lower(nfc_normalize(concat(input, chr(31), expected)))"


def user_schema(frame: pl.DataFrame) -> Schema:
    return {name: dtype for name, dtype in frame.schema.items() if name not in FIELDS and not name.startswith("__")}


def to_stored(frame: pl.DataFrame, slices: Sequence[str]) -> pl.DataFrame:
    """The `cases` table's columns, except `run_id`."""
    others = [dtypes.to_json_types(column(name), dtype).alias(name) for name, dtype in user_schema(frame).items()]
    return frame.select(
        pl.col("id").alias("case_id"),
        *FIELDS[1:],
        metadata=pl.struct(others).struct.json_encode() if others else pl.lit("{}"),
        slices=_slice_map(frame, list(dict.fromkeys(slices))),
        group_id=pl.col("__group"),
        question_hash=md5_sql(QUESTION_HASH, frame.select("input", "expected")),
    )


def _slice_map(frame: pl.DataFrame, slices: Sequence[str]) -> pl.Expr:
    if not slices:
        return pl.lit([], pl.List(pl.Struct({"key": pl.String, "value": pl.String}))).list.to_map()
    entries = [pl.struct(key=pl.lit(name), value=_slice_value(name, frame.schema[name])) for name in slices]
    return pl.concat_list(entries).list.to_map()


def _slice_value(name: str, dtype: dtypes.Dtype) -> pl.Expr:
    """Values that look alike are one slice, whatever their type tonight, their padding or their accents' encoding."""
    text = dtypes.as_text(column(name), dtype).str.strip_chars().str.normalize("NFC")
    return pl.when(text != "").then(text).otherwise(pl.lit(NO_SLICE))


def stored_metadata(frame: pl.DataFrame) -> dict[str, str]:
    """For the Parquet file's footer: the types of the columns that `metadata` holds as JSON."""
    empty = pl.DataFrame(schema=user_schema(frame)).write_ipc_stream(None)
    return {TYPES_KEY: base64.b64encode(empty.getvalue()).decode()}


def stored_source(store: Store, run_id: str) -> Source:
    """A run's cases as they were read, with `__group`, and without the fields that no case had."""
    file = store.file("cases", store.run(run_id).run_id)
    if not file.exists():
        raise UsageError(f"Run {run_id!r} has not finished, so its cases are not stored. Finish it, or name another.")
    with reading(file), open_parquet(file) as parquet:
        others = pl.read_ipc_stream(base64.b64decode(parquet.metadata.metadata[TYPES_KEY.encode()])).schema
        fields = [name for name in FIELDS[1:] if _has_values(parquet.metadata, name)]
    own = {name: pl.List(pl.String) if name == "context" else pl.String() for name in ("id", *fields, "__group")}
    as_json = pl.Struct({name: dtypes.json_type(dtype) for name, dtype in others.items()})

    def frames() -> Iterator[pl.DataFrame]:
        with reading(file):
            for stored in parquet_frames(file):
                rows = stored.filter(~pl.col("group_id").str.starts_with(SESSION_PREFIX))
                cases = rows.select(pl.col("case_id").alias("id"), *fields, pl.col("group_id").alias("__group"))
                if others:
                    values = rows["metadata"].str.json_decode(as_json).struct.unnest()
                    cases = cases.hstack(
                        values.select(dtypes.from_json_types(column(n), t).alias(n) for n, t in others.items())
                    )
                yield cases

    return Source(f"run:{run_id}", {**own, **others}, lambda: joined(frames()))


def _has_values(footer: Any, name: str) -> bool:
    index = next(i for i in range(footer.num_columns) if footer.schema.column(i).path.split(".")[0] == name)
    parts = (footer.row_group(group).column(index) for group in range(footer.num_row_groups))
    return any(part.statistics is None or part.statistics.null_count != part.num_values for part in parts)
