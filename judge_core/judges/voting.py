"""One verdict from several votes, for trials and panels alike."""

import polars as pl

from judge_core.judges.rows import FAIL, INCONCLUSIVE, INVALID, PASS, ROUNDING, SKIPPED, complete

_CASE = ("row", "criterion")


def combine(votes: pl.DataFrame, needed: float) -> pl.DataFrame:
    """A final row for each case and criterion.

    A side wins with the share `needed` of ALL the votes, so a vote that failed helps neither side: an outage can make
    a case inconclusive or invalid, never a fail. Scores and values are medians of the valid votes.
    """
    verdict = pl.col("verdict")
    side = pl.when(~verdict.is_in([INVALID, SKIPPED]).fill_null(False)).then(pl.coalesce(verdict, "label", pl.lit("")))
    ranked = (
        votes.with_columns(side=side)
        .with_columns(
            backers=pl.when(pl.col("side").is_not_null()).then(pl.len().over(*_CASE, "side")).otherwise(0),
            distance=(pl.col("score") - pl.col("score").median().over(_CASE)).abs(),
        )
        # The first vote of each case speaks for it: the commonest side, nearest the median; else an invalid one.
        .sort(
            "row",
            -pl.col("backers").cast(pl.Int64),
            "distance",
            verdict == SKIPPED,
            nulls_last=True,
            maintain_order=True,
        )
    )
    cases = ranked.group_by(_CASE, maintain_order=True).agg(
        pl.col("verdict", "label", "reason", "error", "detail", "backers").first(),
        pl.col("score", "value").median(),
        pl.col("confidence").mean(),
        pl.col("model", "requested_model").drop_nulls().unique().sort().str.join("+"),
        pl.col("fallback").any(),
        is_preference=(verdict.is_null() & pl.col("score").is_not_null()).any(),
        valid=pl.col("side").count(),
        voters=verdict.ne_missing(SKIPPED).sum(),
    )
    voted = pl.col("valid") > 0
    wins = (pl.col("backers") >= needed * pl.col("voters") - ROUNDING) & (
        verdict.is_null() | verdict.is_in([PASS, FAIL])
    )
    split = pl.format("No side has enough votes: the largest has {} of {}.", "backers", "voters")
    return complete(
        cases.with_columns(
            pl.when(pl.col(name) != "").then(name).alias(name) for name in ("model", "requested_model")
        ).with_columns(
            verdict=pl.when(voted & ~wins).then(pl.lit(INCONCLUSIVE)).otherwise(verdict),
            # A preference that is not settled is a win for neither side.
            **{name: pl.when(~wins & pl.col("is_preference")).then(0.5).otherwise(name) for name in ("score", "value")},
            label=pl.when(wins).then("label"),
            reason=pl.when(voted & ~wins).then(split).otherwise("reason"),
            agreement=pl.when(voted).then(pl.col("backers") / pl.col("valid")),
        )
    )
