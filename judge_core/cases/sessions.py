"""Rows grouped into whole conversations."""

import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import polars as pl

from judge_core import database
from judge_core.cases import batching, cells, dtypes
from judge_core.cases.formats.records import to_json
from judge_core.cases.ids import SESSION_PREFIX
from judge_core.cases.times import sort_keys
from judge_core.errors import UsageError

MEMORY_LIMIT = "256MB"
# Sessions are dealt into buckets of about this size, each of which is then sorted in memory.
BUCKET_BYTES = 16 << 20
PLAN = """
with sessions as (
    select __session, min(__row) as first_row, sum(__bytes) as bytes from rows group by __session
),
buckets as (
    select __session, first_row, (sum(bytes) over (order by first_row) - bytes) // {bucket_bytes} as bucket
    from sessions
)
select first_row as __first_row, bucket::bigint as __bucket
from rows join buckets using (__session)
order by __row
"""


def session_cases(
    frames: Iterable[pl.DataFrame], session: str, time: str | None, max_rows: int, max_bytes: int
) -> Iterator[pl.DataFrame]:
    """One case for each value of `session`, in the order in which the sessions first appear."""
    with tempfile.TemporaryDirectory(prefix="nightjudge-") as folder:
        buckets = _buckets(_keyed(frames, session, time), Path(folder))
        yield from batching.filled(map(_conversations, buckets), max_rows, max_bytes)


def _keyed(frames: Iterable[pl.DataFrame], session: str, time: str | None) -> Iterator[pl.DataFrame]:
    """With what the rows are grouped and sorted by."""
    rows = 0
    for frame in batching.joined(frames):
        value = dtypes.as_text(dtypes.column(session), frame.schema[session]).str.strip_chars().replace("", None)
        yield frame.with_columns(
            (SESSION_PREFIX + pl.coalesce(value, pl.format("({})", "id"))).alias("__session"),
            (sort_keys(frame[time]) if time else pl.lit(0)).alias("__time"),
            pl.int_range(rows, rows + len(frame)).alias("__row"),
            dtypes.row_bytes(frame).alias("__bytes"),
        )
        rows += len(frame)


def _buckets(frames: Iterable[pl.DataFrame], folder: Path) -> Iterator[pl.DataFrame]:
    """Frames of whole sessions. DuckDB sees only the keys, so the user's columns keep their types exactly."""
    count = 0
    for count, frame in enumerate(frames, 1):
        frame.write_ipc(folder / f"{count}.arrow", compression="lz4")
        frame.select("id", "__session", "__row", "__bytes").write_parquet(folder / f"{count}.keys")
    if not count:
        return
    plan = folder / "plan.parquet"
    with database.connect(memory_limit=MEMORY_LIMIT) as connection:
        connection.read_parquet([str(path) for path in folder.glob("*.keys")]).create_view("rows")
        if clash := connection.sql("select id from rows where id in (select __session from rows) limit 1").fetchall():
            raise UsageError(f"The id {clash[0][0]!r} is that of a row and of a session. Give the row another.")
        connection.sql(PLAN.format(bucket_bytes=BUCKET_BYTES)).write_parquet(str(plan))
    filled: set[int] = set()
    for number in range(1, count + 1):
        frame = pl.read_ipc((path := folder / f"{number}.arrow").read_bytes())
        path.unlink()
        frame = frame.hstack(pl.scan_parquet(plan, glob=False).slice(frame["__row"][0], len(frame)).collect())
        for (bucket,), part in frame.partition_by("__bucket", as_dict=True).items():
            filled.add(bucket)
            with (folder / f"{bucket}.bucket").open("ab") as file:
                data = part.write_ipc_stream(None, compression="lz4").getvalue()
                file.write(len(data).to_bytes(8) + data)
    for bucket in sorted(filled):
        with (folder / f"{bucket}.bucket").open("rb") as file:
            sizes = iter(lambda: int.from_bytes(file.read(8)), 0)
            yield pl.concat([pl.read_ipc_stream(file.read(size)) for size in sizes])


def _conversations(rows: pl.DataFrame) -> pl.DataFrame:
    """A row with no time stays after the row that it follows in the dataset."""
    time = pl.col("__time").forward_fill().over("__first_row")
    rows = rows.sort("__first_row", time, "__row")
    said = rows.group_by("__first_row", maintain_order=True).agg("messages", "input", "output").drop("__first_row")
    cases = rows.filter(pl.col("__first_row").is_last_distinct()).with_columns(
        pl.col("__session").alias("id"),
        pl.col("__session").alias("__group"),
        said["input"].list.drop_nulls().list.first(),
        said["output"].list.drop_nulls().list.last(),
        pl.Series("messages", [_conversation(*session) for session in said.iter_rows()], pl.String),
    )
    return cases.drop("__session", "__time", "__row", "__bytes", "__first_row", "__bucket")


def _conversation(messages: list[str | None], inputs: list[str | None], outputs: list[str | None]) -> str | None:
    """A row's unreadable messages stand for the whole session, which is then invalid and not judged in part."""
    whole: list[dict[str, Any]] = []
    for cell, question, answer in zip(messages, inputs, outputs, strict=True):
        if (turns := [] if cell is None else cells.chat(cell)) is None:
            return cell
        if turns:
            whole += _new_turns(whole, turns)
        elif question:
            whole.append({"role": "user", "content": question})
        if answer and not (turns and _is_answered(turns)):
            whole.append({"role": "assistant", "content": answer})
    return to_json(whole) if whole else None


def _is_answered(turns: list[dict[str, Any]]) -> bool:
    return turns[-1]["role"] != "user"


def _new_turns(history: list[dict[str, Any]], turns: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return turns[len(history) :] if turns[: len(history)] == history else turns
