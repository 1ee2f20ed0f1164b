"""The condition judge: SQL over the case, with no model."""

from typing import Literal, Self

import polars as pl
from pydantic import model_validator

from judge_core.expressions import evaluate
from judge_core.judges import rows
from judge_core.judges.base import Ask, Judge, Models
from judge_core.store.records import CriterionInfo

RESULT = "result"
"""The criterion of a judge that gives one answer."""


class Condition(Judge):
    kind: Literal["condition"] = "condition"
    fails_when: str | None = None
    passes_when: str | None = None
    matches: str | None = None
    """A condition with no good or bad side: the case gets one of the two `labels`."""
    labels: tuple[str, str] = ("Matched", "Not matched")

    @model_validator(mode="after")
    def _one_expression(self) -> Self:
        if sum(it is not None for it in (self.fails_when, self.passes_when, self.matches)) != 1:
            raise ValueError("give exactly one of fails_when, passes_when and matches")
        if self.labels[0] == self.labels[1]:
            raise ValueError("the two labels must differ")
        return self

    @property
    def expression(self) -> str:
        return self.fails_when or self.passes_when or self.matches or ""

    async def score(self, cases: pl.DataFrame, ask: Ask) -> pl.DataFrame:
        held = pl.col("held")
        reason = _either(held, f"True: {self.expression}", f"False: {self.expression}")
        no_answer = f"{self.expression} is null or fails here: a value is missing or of the wrong type."
        scored = evaluate(self.expression, cases).to_frame("held").with_row_index("row")
        scored = scored.with_columns(criterion=pl.lit(RESULT), reason=reason.otherwise(pl.lit(no_answer)))
        if self.matches:
            scored = scored.with_columns(
                label=_either(held, *self.labels), verdict=pl.when(held.is_null()).then(pl.lit(rows.INVALID))
            )
        else:
            scored = pass_or_fail(scored, held if self.passes_when else ~held)
        error = pl.when(held.is_null()).then(pl.lit("null_condition"))
        return rows.with_copy_as_overall(rows.complete(scored.with_columns(error=error)))

    def criteria_info(self) -> list[CriterionInfo]:
        return [
            CriterionInfo(name=RESULT, scale="choices", labels=list(self.labels)) if self.matches else BINARY_RESULT
        ]

    def check(self, no_cases: pl.DataFrame, models: Models) -> None:
        evaluate(self.expression, no_cases)


BINARY_RESULT = CriterionInfo(name=RESULT, scale="binary", labels=[rows.PASS, rows.FAIL])


def pass_or_fail(scored: pl.DataFrame, passed: pl.Expr) -> pl.DataFrame:
    """Add a binary criterion's columns. Where `passed` is null, the row is invalid."""
    label, score = _either(passed, rows.PASS, rows.FAIL), passed.cast(pl.Float64)
    return scored.with_columns(verdict=label.otherwise(pl.lit(rows.INVALID)), label=label, score=score, value=score)


def _either(held: pl.Expr, yes: str, no: str) -> "pl.expr.whenthen.ChainedThen":
    return pl.when(held).then(pl.lit(yes)).when(~held).then(pl.lit(no))
