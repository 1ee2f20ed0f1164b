"""The rubric judge: any number of criteria, answered in one call."""

from functools import cached_property
from typing import Annotated, Any, Literal

import polars as pl
from pydantic import Field, field_validator

from judge_core.judges import rows
from judge_core.judges.answers import closed, field, read_reasoned, reasoned
from judge_core.judges.base import Ask
from judge_core.judges.criteria import Criterion, CriterionOrQuestion
from judge_core.judges.evidence import DATA_NOT_INSTRUCTIONS, EvidenceJudge
from judge_core.models.protocol import Answer, Choice, Task
from judge_core.settings import Share
from judge_core.store.records import CriterionInfo
from judge_core.store.schema import OVERALL


class Rubric(EvidenceJudge):
    kind: Literal["rubric"] = "rubric"
    criteria: Annotated[dict[str, CriterionOrQuestion], Field(min_length=1)]
    threshold: Share = 0.5
    """The weighted mean, from 0 to 1, at which `overall` passes."""

    @field_validator("criteria")
    @classmethod
    def _usable_names(cls, criteria: dict[str, Criterion]) -> dict[str, Criterion]:
        if OVERALL in criteria:
            raise ValueError(f"`{OVERALL}` is the weighted mean of the criteria: give this one another name")
        return criteria

    @cached_property
    def task(self) -> Task:
        criteria = self.criteria
        return Task(
            instructions=self._instructions(),
            schema=closed({name: reasoned(criterion.worth) for name, criterion in criteria.items()}),
            read=self._read,
            reply_tokens=96 + 112 * len(criteria),
            questions=tuple(criterion.question(name) for name, criterion in criteria.items()),
            guidance=self.instructions,
            params=self.request_params,
            wants_probabilities=any(criterion.use_probabilities for criterion in criteria.values()),
        )

    async def score_once(self, cases: pl.DataFrame, ask: Ask) -> pl.DataFrame:
        scored: list[rows.Row] = []
        for row, answer in enumerate(await self.ask_about(cases, self.task, ask)):
            scored += rows.failed(row, self.criteria, answer) if answer.error else self._rows(row, answer)
        weights = {name: criterion.weight for name, criterion in self.criteria.items()}
        required = [name for name, criterion in self.criteria.items() if criterion.is_required]
        return rows.with_overall(rows.frame(scored), weights, required, self.threshold)

    def criteria_info(self) -> list[CriterionInfo]:
        return [criterion.info(name) for name, criterion in self.criteria.items()]

    def prompts(self) -> list[str]:
        return [self.task.instructions]

    def _instructions(self) -> str:
        criteria = self.criteria.values()
        subject = "conversation" if self.scope == "session" else "case" if self.chosen else "output"
        method = [f"Judge the {subject} on each criterion separately: a brief reason, then a choice."]
        if any(criterion.range for criterion in criteria):
            method.append("Higher is better.")
        if any(criterion.scale == "binary" for criterion in criteria):
            method.append("Choose pass only if the criterion is met.")
        if "expected" in self.chosen or (not self.chosen and self.scope == "case"):
            method.append("<expected> is a reference.")
        parts = [" ".join([*method, DATA_NOT_INSTRUCTIONS]), self.instructions.strip()]
        return "\n".join([*filter(None, parts), *(it.prompt(name) for name, it in self.criteria.items())])

    def _read(self, reply: Any) -> list[tuple[Choice, str | None]]:
        if len(self.criteria) == 1 and isinstance(reply, dict) and not reply.keys() & self.criteria.keys():
            reply = dict.fromkeys(self.criteria, reply)
        return [read_reasoned(field(reply, name), criterion.worth) for name, criterion in self.criteria.items()]

    def _rows(self, row: int, answer: Answer) -> list[rows.Row]:
        scored, source = [], rows.source(answer)
        for (name, criterion), (choice, reason) in zip(self.criteria.items(), answer.value, strict=True):
            outcome, confidence = criterion.outcomes[choice], None
            if shares := answer.probabilities and answer.probabilities.get(name):
                confidence = shares.get(str(choice))
                # Probabilities that were not asked for come from a decision model, whose whole answer they are.
                if criterion.use_probabilities or not self.task.wants_probabilities:
                    outcome = criterion.weighted(choice, shares)
            scored.append(rows.Row(row, name, *outcome, reason, confidence, *source))
        return scored
