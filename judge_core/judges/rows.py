"""Score rows as judges make them: tied to a case by its position in the batch, with `vote` null on a final row."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import polars as pl

from judge_core.models.protocol import Answer
from judge_core.store.schema import OVERALL

PASS, FAIL, INCONCLUSIVE, INVALID, SKIPPED = "pass", "fail", "inconclusive", "invalid", "skipped"
ROUNDING = 1e-9
"""A score that is exactly on a threshold passes, whatever floating point made of it."""


class Row(NamedTuple):
    row: int
    criterion: str
    verdict: str | None
    score: float | None = None
    value: float | None = None
    label: str | None = None
    reason: str | None = None
    confidence: float | None = None
    model: str | None = None
    requested_model: str | None = None
    fallback: bool = False
    error: str | None = None
    agreement: float | None = None
    detail: str | None = None
    vote: str | None = None


_NUMBERS = dict.fromkeys(("score", "value", "confidence", "agreement"), pl.Float64)
SCHEMA = pl.Schema(dict.fromkeys(Row._fields, pl.String) | _NUMBERS | {"row": pl.UInt32, "fallback": pl.Boolean})
is_final = pl.col("vote").is_null()


def frame(rows: Sequence[Row]) -> pl.DataFrame:
    return pl.DataFrame(dict(zip(SCHEMA, zip(*rows, strict=True), strict=True)) if rows else None, SCHEMA)


def complete(partial: pl.DataFrame) -> pl.DataFrame:
    """A frame of some of the columns, with the rest filled in."""
    return partial.select(
        (pl.col(name) if name in partial else pl.lit(Row._field_defaults.get(name))).cast(dtype).alias(name)
        for name, dtype in SCHEMA.items()
    )


def failed(row: int, criteria: Iterable[str], answer: Answer) -> list[Row]:
    return [Row(row, criterion, INVALID, reason=answer.message, error=answer.error) for criterion in criteria]


def source(answer: Answer) -> tuple[str | None, str | None, bool]:
    """The `model`, `requested_model` and `fallback` columns."""
    return answer.model, answer.requested_model, answer.fallback


def verdict_of(score: float | None, threshold: float) -> str | None:
    return None if score is None else PASS if score >= threshold - ROUNDING else FAIL


def placed(rows: pl.DataFrame, positions: pl.Series) -> pl.DataFrame:
    """Rows about a selection of a batch, renumbered for the batch; `positions` are the selected cases' places in it."""
    return rows.with_columns(row=positions.cast(pl.UInt32).gather(rows["row"]))


def as_votes(rows: pl.DataFrame, name: pl.Expr) -> pl.DataFrame:
    """Rows demoted to votes under this name. Their own votes are nested under it."""
    return rows.with_columns(vote=pl.concat_str(name, "vote", separator="/", ignore_nulls=True))


def with_copy_as_overall(rows: pl.DataFrame) -> pl.DataFrame:
    """For a judge whose one criterion is its whole verdict."""
    return pl.concat(
        [rows, rows.filter(is_final).with_columns(criterion=pl.lit(OVERALL), detail=pl.lit(None, pl.String))]
    )


def with_overall(
    rows: pl.DataFrame, weights: Mapping[str, float], required: Collection[str], threshold: float
) -> pl.DataFrame:
    """Add each case's `overall`: the weighted mean, explained by the criterion that did worst."""
    verdict, score = pl.col("verdict"), pl.col("score")
    weight = pl.col("criterion").replace_strict(weights, return_dtype=pl.Float64) * score.is_not_null()
    is_invalid, is_veto = (
        verdict.eq_missing(INVALID),
        verdict.eq_missing(FAIL) & pl.col("criterion").is_in(list(required)),
    )
    badness = pl.when(is_invalid).then(4).when(is_veto).then(3).when(verdict.eq_missing(SKIPPED)).then(-1)
    cases = (
        rows.lazy()
        .with_row_index("at")
        .with_columns(weight=weight, weighted=weight * score, badness=badness.otherwise((2 - score).fill_null(0)))
        .group_by("row", maintain_order=True)
        .agg(
            pl.col("weight", "weighted").sum(),
            pl.col("badness").max(),
            pl.col("confidence").min(),
            pl.col("fallback").any(),
            met=(verdict.eq_missing(PASS) & pl.col("criterion").is_in(list(required))).any(),
            worst=pl.col("at").get(pl.col("badness").arg_max()),
            # Where calls went to different models, name a fallback if there was one.
            instrument=pl.col("at").get((pl.col("fallback").cast(pl.Int8) + pl.col("model").is_not_null()).arg_max()),
        )
        .collect()
    )
    worst = rows.select("criterion", "label", "reason", "error")[cases["worst"]]
    mean = pl.when((pl.col("badness") < 4) & (pl.col("weight") > 0)).then(pl.col("weighted") / pl.col("weight"))
    overall = (
        cases.hstack(worst)
        .hstack(rows.select("model", "requested_model")[cases["instrument"]])
        .with_columns(
            criterion=pl.lit(OVERALL),
            verdict=pl.when(pl.col("badness") == 4)
            .then(pl.lit(INVALID))
            .when(pl.col("badness") == -1)
            .then(pl.lit(SKIPPED))
            .when((pl.col("badness") == 3) | (mean < threshold - ROUNDING))
            .then(pl.lit(FAIL))
            .when(mean.is_not_null() | pl.col("met"))
            .then(pl.lit(PASS)),
            score=mean,
            value=mean,
            label="label" if len(weights) == 1 else None,
            reason="reason" if len(weights) == 1 else pl.concat_str("criterion", "reason", separator=": "),
        )
    )
    return pl.concat([rows, complete(overall)])
