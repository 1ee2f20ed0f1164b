"""Which cases a judge is given, and the rows of those that it is not."""

import re
from collections.abc import Mapping

import polars as pl

from judge_core.expressions import evaluate, sampled
from judge_core.judges import rows
from judge_core.judges.base import Ask, Judge
from judge_core.store.schema import OVERALL

TARGET_ERROR = "__target_error"
_VERDICTS = (rows.PASS, rows.FAIL, rows.INCONCLUSIVE, rows.INVALID, rows.SKIPPED)


async def score_selected(
    judge: Judge, cases: pl.DataFrame, earlier: Mapping[str, pl.DataFrame], ask: Ask, output_name: str = "output"
) -> pl.DataFrame:
    """Rows for every case: the judge's own where it applies.

    `earlier` holds the rows of the judges in its `when`. `output_name` is what the dataset calls the output.
    """
    passed_over = _passed_over(judge, cases, earlier, output_name)
    if passed_over.is_empty():
        return await judge.score(cases, ask)
    criteria = pl.DataFrame({"criterion": [*(criterion.name for criterion in judge.criteria_info()), OVERALL]})
    unjudged = rows.complete(passed_over.join(criteria, how="cross"))
    chosen = cases.with_row_index("__row").filter(~pl.col("__row").is_in(passed_over["row"].implode()))
    if chosen.is_empty():
        return unjudged
    return pl.concat([rows.placed(await judge.score(chosen.drop("__row"), ask), chosen["__row"]), unjudged])


def check_selection(judge: Judge, no_cases: pl.DataFrame) -> None:
    _passed_over(judge, no_cases, {split_reference(reference)[0]: rows.frame([]) for reference in judge.when})


def split_reference(reference: str) -> tuple[str, str]:
    """The judge and criterion of `judge` or `judge.criterion`."""
    judge, _, criterion = reference.partition(".")
    return judge, criterion or OVERALL


def _passed_over(
    judge: Judge, cases: pl.DataFrame, earlier: Mapping[str, pl.DataFrame], output_name: str = "output"
) -> pl.DataFrame:
    """The cases not to judge. One that might have been judged but for a failure is invalid, never skipped."""
    rules: list[tuple[pl.Series, str | None, pl.Series | str]] = []  # where, the error if invalid, why
    if judge.sample:
        rules.append((~evaluate(sampled(judge.sample), cases), None, "Not in the sample."))
    if judge.where:
        held = evaluate(judge.where, cases)
        if held.has_nulls():
            broke = evaluate(f"({judge.where}\n) is null", cases).is_null()
            rules.append((broke, "where_failed", f"{judge.where} fails here: a value is of the wrong type."))
        left_out = ~held.fill_null(False)
        # A filter on the output must not hide that there is none.
        if "output" in judge.needs() and re.search(rf"\b(output|{re.escape(output_name)})\b", judge.where, re.I):
            left_out &= cases["output"].str.contains(r"\S").fill_null(False)
        rules.append((left_out, None, f"Not true: {judge.where}"))
    if TARGET_ERROR in cases:
        rules.append((cases[TARGET_ERROR].is_not_null(), "target_failed", cases[TARGET_ERROR]))
    for reference, wanted in judge.when.items():
        name, criterion = split_reference(reference)
        results = earlier[name].filter(rows.is_final, criterion=criterion).sort("row").drop("row", "vote")
        unmet = ~evaluate(f"verdict = '{wanted}'" if wanted in _VERDICTS else wanted, results).fill_null(False)
        unknown = results["verdict"].eq_missing(rows.INVALID)
        rules.append((unmet & unknown, "earlier_invalid", f"{reference} could not be judged."))
        rules.append((unmet, None, f"{reference} is not: {wanted}"))
    numbered = pl.int_range(len(cases), dtype=pl.UInt32, eager=True).to_frame("row")
    found = [
        numbered.with_columns(
            verdict=pl.lit(rows.INVALID if error else rows.SKIPPED), error=pl.lit(error, pl.String), reason=pl.lit(why)
        ).filter(where)
        for where, error, why in rules
    ]
    return pl.concat(found).unique("row", keep="first", maintain_order=True) if found else numbered.clear()
