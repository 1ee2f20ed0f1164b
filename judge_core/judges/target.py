"""The target: the system under test, asked for each case's output on the spot."""

from functools import cached_property
from typing import Any, Self

import polars as pl
from pydantic import PositiveFloat, PositiveInt, model_validator

from judge_core.judges.answers import field
from judge_core.judges.base import Ask
from judge_core.judges.evidence import ask_each, read_evidence
from judge_core.judges.selection import TARGET_ERROR
from judge_core.models.protocol import Task
from judge_core.models.spec import ModelSpec
from judge_core.settings import Settings
from judge_core.user_code import Code

FUNCTION = "(target)"
"""The name under which a Python target joins the suite's models."""


class Target(Settings):
    model: str | None = None
    """One of the suite's models."""
    instructions: str = ""
    """Its system message."""
    python: Code | None = None
    """Or a function from the input to the output, or to a dict of `output` and `context`."""
    rpm: PositiveFloat | None = None
    """This and the next two limit the function; a model has its own."""
    concurrency: PositiveInt | None = None
    timeout: PositiveFloat = 120

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        mine = {"python", "rpm", "concurrency", "timeout"} if self.python else {"model", "instructions"}
        given = self.model_dump(exclude_defaults=True).keys()
        if not (self.python or self.model) or given - mine:
            raise ValueError(
                "give a model, with instructions if any; or python, with rpm, concurrency or timeout if any"
            )
        return self

    @property
    def model_name(self) -> str:
        return self.model or FUNCTION

    @property
    def makes(self) -> set[str]:
        return {"output", "context"} if self.python else {"output"}

    def function(self) -> dict[str, ModelSpec]:
        limits = self.model_dump(include={"rpm", "concurrency", "timeout"})
        return {FUNCTION: ModelSpec(python=self.python, **limits)} if self.python else {}

    @cached_property
    def task(self) -> Task:
        if self.python:
            return Task("", {}, _read_made, 0, unique=True)
        return Task(self.instructions, None, lambda text: (text, None), 2048, unique=True)

    async def produce(self, cases: pl.DataFrame, ask: Ask) -> pl.DataFrame:
        """The cases with their new outputs, and why there is none where the target failed."""
        shown = read_evidence(cases, ["input"], ["input"])
        answers = await ask_each(cases, shown, lambda it: (self.task, str(it["input"])), self.model_name, ask)
        outputs, contexts = zip(*(answer.value or (None, None) for answer in answers), strict=True)
        errors = [f"The target failed ({it.error}). {it.message}" if it.error else None for it in answers]
        return cases.with_columns(
            pl.Series("output", outputs, pl.String),
            pl.coalesce(pl.Series(contexts, dtype=pl.List(pl.String)), "context").alias("context"),
            pl.lit(None, pl.String).alias("messages"),  # a recorded conversation ends in the old answer
            pl.Series(TARGET_ERROR, errors, pl.String),
        )


def _read_made(reply: Any) -> tuple[str | None, list[str] | None]:
    output, context = field(reply, "output"), reply.get("context")
    context = [context] if isinstance(context, str) else context
    if not isinstance(output, str | None) or not (context is None or _is_texts(context)):
        raise ValueError("the output must be text, and the context a list of texts")
    return output, context


def _is_texts(given: Any) -> bool:
    return isinstance(given, list) and all(isinstance(it, str) for it in given)
