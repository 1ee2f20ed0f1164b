"""The code judge: the user's Python function or class."""

from contextlib import suppress
from numbers import Real
from typing import Any, Literal

import orjson
import polars as pl
from pydantic import PositiveFloat, PositiveInt

from judge_core import user_code
from judge_core.errors import UsageError
from judge_core.judges import rows
from judge_core.judges.base import Ask, Judge, Models
from judge_core.judges.condition import RESULT
from judge_core.settings import Share
from judge_core.store.records import CriterionInfo


class Case(dict[str, Any]):
    """A case's columns, as `case.output` or `case["output"]`. `messages` is a list where it can be read."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"the case has no column {name!r}") from None

    @classmethod
    def each(cls, cases: pl.DataFrame) -> list["Case"]:
        found = [cls(row) for row in cases.select(pl.exclude("^__.*$")).iter_rows(named=True)]
        for case in found:
            if case["messages"]:
                with suppress(orjson.JSONDecodeError):
                    case["messages"] = orjson.loads(case["messages"])
        return found


class CodeJudge(Judge):
    kind: Literal["code"] = "code"
    python: user_code.Code
    """Called with a case. Returns a boolean, a number from 0 to 1 or a label, alone or as `(result, reason)`."""
    threshold: Share = 0.5
    """The number at which a case passes."""
    timeout: PositiveFloat = 30
    """Seconds for each case."""
    concurrency: PositiveInt = 8

    async def score(self, cases: pl.DataFrame, ask: Ask) -> pl.DataFrame:
        results = await user_code.call_each(self.python, Case.each(cases), self.timeout, self.concurrency)
        return rows.with_copy_as_overall(rows.frame([self._row(row, result) for row, result in enumerate(results)]))

    def criteria_info(self) -> list[CriterionInfo]:
        return [CriterionInfo(name=RESULT, scale="number", low=0, high=1)]

    def check(self, no_cases: pl.DataFrame, models: Models) -> None:
        if not callable(self.python.instance):
            raise UsageError(f"{self.python} cannot be called. Name a function, or a class with __call__.")

    def identity(self, models: Models) -> dict[str, Any]:
        return {"kind": self.kind, "python": self.python.fingerprint, "threshold": self.threshold, "scope": self.scope}

    def _row(self, row: int, result: Any) -> rows.Row:
        if isinstance(result, user_code.Failure):
            return rows.Row(row, RESULT, rows.INVALID, reason=result.message, error=result.kind)
        value, reason = result if isinstance(result, tuple) and len(result) == 2 else (result, None)
        value = value.item() if getattr(value, "shape", None) == () else value  # a NumPy scalar
        reason = None if reason is None else str(reason).encode(errors="replace").decode()
        if isinstance(value, bool):
            value = rows.PASS if value else rows.FAIL
        if isinstance(value, str) and value in (rows.PASS, rows.FAIL):
            return rows.Row(row, RESULT, value, float(value == rows.PASS), float(value == rows.PASS), value, reason)
        if isinstance(value, str) and value.strip():
            return rows.Row(row, RESULT, None, label=value, reason=reason)
        if isinstance(value, Real) and 0 <= (score := float(value)) <= 1:
            return rows.Row(row, RESULT, rows.verdict_of(score, self.threshold), score, score, reason=reason)
        problem = f"{self.python.name} returned {value!r:.80}, not a boolean, a number from 0 to 1 or a label."
        return rows.Row(row, RESULT, rows.INVALID, reason=problem, error="off_scale")
