"""A column of times, however it is stored, as values that sort in time order."""

import polars as pl


def sort_keys(times: pl.Series) -> pl.Series:
    return times.str.to_datetime(time_zone="UTC") if times.dtype == pl.String else times
