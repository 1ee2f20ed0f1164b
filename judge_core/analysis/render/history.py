"""The list of runs, for people."""

import polars as pl

from judge_core.analysis.render.display import UNKNOWN, dollars


def history(runs: pl.DataFrame) -> pl.DataFrame:
    """The rows of runs/history.sql, narrow enough for a terminal. Columns that no run has anything in are left out."""
    tags = pl.col("tags").list.join(", ")
    shown = runs.select(
        "run_id",
        "suite",
        started_utc=pl.col("started_at").dt.convert_time_zone("UTC").dt.to_string("%Y-%m-%d %H:%M"),
        verdict=pl.concat_str(
            pl.coalesce("verdict", "status"),
            pl.when("accepted").then(pl.lit("accepted")),
            pl.when(pl.col("case_limit").is_not_null()).then(pl.lit("trial")),
            separator=", ",
            ignore_nulls=True,
        ),
        cases="cases",
        cost=pl.Series([None if cost is None else dollars(cost) for cost in runs["cost"]], dtype=pl.String),
        baseline="baseline",
        tags=pl.when(tags != "").then(tags),
    )
    unused = [name for name in ("cost", "baseline", "tags") if shown[name].null_count() == shown.height]
    return shown.drop(unused).with_columns(pl.col(pl.String).fill_null(UNKNOWN))
