"""Tests every difference between two runs, as one family."""

import numpy as np
import polars as pl

from judge_core.analysis import stats
from judge_core.store.records import Run
from judge_core.store.schema import OVERALL
from judge_core.suite.gate import Gate

WHOLE = pl.col("slice").is_null()


def with_tests(rows: pl.DataFrame, run: Run, gate: Gate) -> pl.DataFrame:
    """The rows of compare/differences.sql with p_value, p_adjusted, detectable and change.

    The p-values are one-sided, in the direction of the difference. `change` is `worse`, `better`, `tolerated` (a real
    fall within the tolerance) or `unclear`, and null where there are no pairs of scores.
    """
    rows = rows.with_columns(repeats=_repeats(), changed=pl.col("counts").list.sum().fill_null(0))
    tested = rows.filter(pl.col("difference").is_not_null(), ~pl.col("repeats"))
    results = _test(tested, run, gate)
    # A repeated row takes the results of the row that it repeats.
    key = ["judge", "slice", "slice_value", "tested_as"]
    rows = rows.with_columns(tested_as=pl.when("repeats").then(_sole_criterion()).otherwise("criterion"))
    results = results.with_columns(
        tested["judge"], tested["slice"], tested["slice_value"], tested_as=tested["criterion"]
    )
    significant, difference = pl.col("p_adjusted") <= gate.alpha, pl.col("difference")
    change = (
        pl.when(significant & (difference > 0))
        .then(pl.lit("better"))
        .when(significant & (difference < -gate.tolerance))
        .then(pl.lit("worse"))
        .when(significant)
        .then(pl.lit("tolerated"))
        .when(difference.is_not_null())
        .then(pl.lit("unclear"))
    )
    rows = rows.join(results, on=key, how="left", nulls_equal=True, maintain_order="left")
    return rows.with_columns(change=change).drop("tested_as", "changed", "changes", "counts", "edge", "standard_error")


def _sole_criterion() -> pl.Expr:
    """A judge's one criterion with scores; null if it has several."""
    scored = pl.col("criterion").filter((pl.col("criterion") != OVERALL) & pl.col("difference").is_not_null())
    return pl.when(scored.n_unique() == 1).then(scored.first()).over("judge")


def _repeats() -> pl.Expr:
    """Whether a row is the `overall` of a judge with one scored criterion, and so the same test over again."""
    twin = pl.struct("judge", "slice", "slice_value", "changes", "counts", "clusters").is_duplicated()
    return (
        (pl.col("criterion") == OVERALL) & _sole_criterion().is_not_null() & twin & pl.col("difference").is_not_null()
    )


def _test(rows: pl.DataFrame, run: Run, gate: Gate) -> pl.DataFrame:
    p_values = np.array(
        [stats.sign_flip(changes or [], counts or []) for changes, counts in rows["changes", "counts"].iter_rows()]
    ).reshape(-1, 2)
    least = 0.5 ** rows["changed"].to_numpy().astype(float)
    # A criterion's slices together weigh as much as its whole run. Weights may depend on how many pairs changed,
    # though not on which way, so slices that cannot reach significance take none from the others.
    contenders = (~WHOLE & (pl.col("changed") >= stats.changes_needed(gate.alpha))).sum().over("judge", "criterion")
    weights = rows.select(pl.when(WHOLE).then(1.0).otherwise(1 / contenders.clip(1))).to_series().to_numpy()
    fall, rise = (stats.adjust(p_values[:, side], least, weights) for side in (0, 1))
    rose = rows["difference"].to_numpy() > 0
    # The level at which a test would be judged had it been the one to fall, the others staying as they are.
    rivals = weights * (least <= gate.alpha * weights)
    levels = gate.alpha * weights / (rivals.sum() - rivals + weights)
    steps = _steps(run)
    detectable = [
        stats.detectable(clusters, error, min(steps.get((judge, criterion), 1), edge), level)
        for (judge, criterion, clusters, error, edge), level in zip(
            rows["judge", "criterion", "clusters", "standard_error", "edge"].iter_rows(), levels, strict=True
        )
    ]
    return pl.DataFrame(
        {
            "p_value": np.where(rose, p_values[:, 1], p_values[:, 0]),
            "p_adjusted": np.where(rose, rise, fall),
            "detectable": pl.Series(detectable, dtype=pl.Float64),
        }
    )


def _steps(run: Run) -> dict[tuple[str, str], float]:
    """The change in score that one point on each criterion's scale makes, and on average for `overall`."""
    steps: dict[tuple[str, str], float] = {}
    for judge in run.judges:
        own = {
            (judge.name, criterion.name): 1 / (criterion.high - criterion.low)
            if criterion.scale == "likert" and criterion.high is not None and criterion.low is not None
            else 1.0
            for criterion in judge.criteria
        }
        steps |= own | {(judge.name, OVERALL): sum(own.values()) / len(own) if own else 1.0}
    return steps
