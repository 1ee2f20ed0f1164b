"""Rows grouped into whole conversations, through files on disk, so that the dataset need not fit in memory."""

import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import polars as pl

from judge_core import database
from judge_core.cases import batching, dtypes, times
from judge_core.cases.conversation import conversation
from judge_core.cases.ids import SESSION_PREFIX
from judge_core.errors import UsageError

MAX_SESSION_MB = 512
# Sessions are dealt into buckets of about this size, each of which is then sorted in memory.
BUCKET_BYTES = 8 << 20
# One row per row of the dataset, in its order.
BUCKETS = """
with sessions as (
    select __session, min(__row) as first_row, sum(__bytes) as bytes from rows group by __session
),
buckets as (
    select *, (sum(bytes) over (order by first_row) - bytes) // $bucket_bytes as bucket from sessions
)
select first_row as __first_row, bucket::bigint as __bucket
from rows join buckets using (__session)
order by __row
"""


def session_cases(
    frames: Iterable[pl.DataFrame], session: str, time: str | None, max_rows: int, max_bytes: int
) -> Iterator[pl.DataFrame]:
    """One case for each value of `session`, in the order in which the sessions first appear."""
    order = _Order(time)
    with tempfile.TemporaryDirectory(prefix="nightjudge-") as folder:
        buckets = _buckets(_keyed(frames, session, order), Path(folder))
        yield from batching.filled((_merged(order.sort(rows)) for rows in buckets), max_rows, max_bytes)


class _Order:
    """Time order. 01/02/2026 has two readings, so both are kept until the column rules one out."""

    def __init__(self, column: str | None) -> None:
        self._column = column
        self._readings = ["__day_first", "__month_first"] if column else []

    def keys(self, frame: pl.DataFrame) -> list[pl.Series]:
        if self._column is None:
            return []
        values = frame[self._column]
        if values.dtype not in (pl.String, pl.Categorical, pl.Enum):
            self._readings = ["__time"]
            return [(values.fill_nan(None) if values.dtype.is_float() else values).alias("__time")]
        texts = values.cast(pl.String).str.strip_chars().replace("", None)
        keys = dict(zip(("__day_first", "__month_first"), times.seconds(texts), strict=True))
        unread = {reading: texts.filter(keys[reading].is_null()).drop_nulls() for reading in self._readings}
        self._readings = [reading for reading in self._readings if unread[reading].is_empty()]
        if not self._readings:
            raise self._error(f"Cannot read {min(unread.values(), key=len)[0][:60]!r} as a time")
        return [key.alias(reading) for reading, key in keys.items()]

    def sort(self, rows: pl.DataFrame) -> pl.DataFrame:
        """By session, then time. A row with no time stays after the one that it follows in the dataset."""
        keys = [[pl.col(reading).forward_fill().over("__first_row")] for reading in self._readings] or [[]]
        one, *others = (rows.select(pl.arg_sort_by(["__first_row", *key, "__row"])).to_series() for key in keys)
        for other in others:
            if len(doubtful := one.filter(one != other)):
                value = rows[str(self._column)][doubtful[0]]
                raise self._error(f"Cannot tell whether {value!r} has the day or the month first")
        return rows[one]

    def _error(self, problem: str) -> UsageError:
        return UsageError(
            f"{problem}, in the column {self._column!r} that orders each session. "
            "Write its times as 2026-01-31 09:30:00, or map `columns.time` to another column."
        )


def _keyed(frames: Iterable[pl.DataFrame], session: str, order: _Order) -> Iterator[pl.DataFrame]:
    """With what the rows are grouped and sorted by."""
    rows = 0
    for run in batching.chunks(batching.joined(frames), pl.DataFrame.estimated_size, BUCKET_BYTES):
        frame = pl.concat(run)
        value = dtypes.as_text(dtypes.column(session), frame.schema[session]).str.strip_chars().replace("", None)
        yield frame.with_columns(
            (SESSION_PREFIX + pl.coalesce(value, pl.format("({})", "id"))).alias("__session"),
            pl.int_range(rows, rows + len(frame)).alias("__row"),
            dtypes.row_bytes(frame).alias("__bytes"),
            *order.keys(frame),
        )
        rows += len(frame)


def _buckets(frames: Iterable[pl.DataFrame], folder: Path) -> Iterator[pl.DataFrame]:
    """Frames of whole sessions. DuckDB sees only the keys, so the user's columns keep their types exactly."""
    for frame in frames:
        _append(folder / "rows", frame)
        frame.select("id", "__session", "__row", "__bytes").write_parquet(folder / f"{frame['__row'][0]}.keys")
    if not (folder / "rows").exists():
        return
    places = _choose_buckets(folder)
    for frame in _take(folder / "rows"):
        placed = frame.hstack(places.slice(frame["__row"][0], len(frame)).collect())
        for (bucket,), part in placed.partition_by("__bucket", as_dict=True).items():
            _append(folder / f"{bucket:012}.bucket", part)
    for path in sorted(folder.glob("*.bucket")):
        yield pl.concat(_take(path), rechunk=True)


def _choose_buckets(folder: Path) -> pl.LazyFrame:
    with database.connect(memory_limit="256MB") as connection:
        connection.read_parquet([str(path) for path in folder.glob("*.keys")]).create_view("rows")
        clash = f"select id from rows where id like '{SESSION_PREFIX}%' and id in (select __session from rows) limit 1"
        for (name,) in connection.sql(clash).fetchall():
            raise UsageError(f"The id {name!r} is that of a row and of a session. Give the row another.")
        huge = f"select __session from rows group by all having sum(__bytes) > {MAX_SESSION_MB << 20} limit 1"
        for (name,) in connection.sql(huge).fetchall():
            raise UsageError(f"The rows of {name!r} hold over {MAX_SESSION_MB} MB, the limit. Check `columns.session`.")
        connection.sql(BUCKETS, params={"bucket_bytes": BUCKET_BYTES}).write_parquet(str(folder / "places"))
    return pl.scan_parquet(folder / "places", glob=False)


def _append(path: Path, frame: pl.DataFrame) -> None:
    data = frame.write_ipc_stream(None, compression="lz4").getvalue()
    with path.open("ab") as file:
        file.writelines([len(data).to_bytes(8), data])


def _take(path: Path) -> Iterator[pl.DataFrame]:
    """The frames that were appended to a file, which is then deleted."""
    with path.open("rb") as file:
        while size := int.from_bytes(file.read(8)):
            yield pl.read_ipc_stream(file.read(size))
    path.unlink()


def _merged(rows: pl.DataFrame) -> pl.DataFrame:
    """One case for each session in these sorted rows."""
    said = rows.group_by("__first_row", maintain_order=True).agg("messages", "input", "output").drop("__first_row")
    messages = [conversation(zip(*session, strict=True)) for session in said.iter_rows()]
    cases = rows.filter(pl.col("__first_row").is_last_distinct()).with_columns(
        pl.col("__session").alias("id"),
        pl.col("__session").alias("__group"),
        said["input"].list.drop_nulls().list.first(),
        said["output"].list.drop_nulls().list.last(),
        pl.Series("messages", messages, pl.String),
    )
    return cases[cases.columns[: cases.get_column_index("__session")]]
