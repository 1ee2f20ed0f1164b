"""A cascade's first stage: the full judge's rubric, put to a cheap model, on evidence that may be cut down first."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any

import polars as pl
from pydantic import Field, ValidatorFunctionWrapHandler, WrapValidator

from judge_core import user_code
from judge_core.errors import UsageError
from judge_core.expressions import evaluate
from judge_core.judges.base import Ask, Models
from judge_core.judges.code import Case
from judge_core.judges.evidence import ask_each, fence
from judge_core.judges.rubric import Rubric
from judge_core.models.protocol import Answer, Evidence, Request, Task

NOT_EXTRACTED = "not_extracted"


def _sql_or_python(given: Any, handler: ValidatorFunctionWrapHandler) -> Any:
    try:
        return handler(given)
    except ValueError:
        raise ValueError("give names with their SQL, as in {output: right(output, 500)}, or file.py:function") from None


Extract = Annotated[Annotated[dict[str, str], Field(min_length=1)] | user_code.Code, WrapValidator(_sql_or_python)]


class CheapStage(Rubric):
    extract: Extract | None = None

    @cached_property
    def task(self) -> Task:
        """Asking for probabilities outright keeps them out of the score, unless the criterion wants them there."""
        return replace(super().task, wants_probabilities=True)

    async def ask_about(self, cases: pl.DataFrame, task: Task, ask: Ask) -> list[Answer]:
        async def ask_on_extracts(model: str | None, requests: Sequence[Request]) -> list[Answer]:
            whole = cases.filter(pl.col("id").is_in([request.case_id for request in requests]))
            return await ask_each(whole, iter(await self._extracts(whole)), lambda it: (task, fence(it)), model, ask)

        # Going through the rubric keeps out the cases that the full judge would find invalid.
        return await super().ask_about(cases, task, ask_on_extracts if self.extract else ask)

    def check(self, no_cases: pl.DataFrame, models: Models) -> None:
        if isinstance(self.extract, dict):
            for expression in self.extract.values():
                evaluate(expression, no_cases, boolean=False)
        elif self.extract and not callable(self.extract.instance):
            raise UsageError(f"{self.extract} cannot be called. Name a function, or a class with __call__.")

    def identity(self, models: Models) -> dict[str, Any]:
        """The rubric is in the full stage's. A mapping's order counts, since the model sees the pieces in it."""
        given = self.extract
        extract = given.fingerprint if isinstance(given, user_code.UserCode) else list((given or {}).items())
        return {"model": models(self.model).identity(), "extract": extract}

    async def _extracts(self, cases: pl.DataFrame) -> list[Evidence | Answer]:
        if isinstance(self.extract, user_code.UserCode):
            found = await user_code.call_each(self.extract, Case.each(cases))
        else:
            columns = {name: evaluate(sql, cases, boolean=False) for name, sql in (self.extract or {}).items()}
            found = pl.DataFrame(columns).to_dicts()
        return list(map(_as_evidence, found))


def _as_evidence(found: Any) -> Evidence | Answer:
    if isinstance(found, user_code.Failure):
        return Answer(error=NOT_EXTRACTED, message=found.message)
    evidence: dict[str, str | list[str]] = {}
    for name, value in (found if isinstance(found, Mapping) and found else {"output": found}).items():
        texts = [_text(it) for it in (value if isinstance(value, list) else [value]) if it is not None]
        if not "".join(texts).strip():
            return Answer(error=NOT_EXTRACTED, message=f"The extraction found no {name}.")
        evidence[str(name)] = texts if name == "context" else "\n".join(texts)
    return evidence


def _text(value: object) -> str:
    return str(value).encode(errors="replace").decode()
