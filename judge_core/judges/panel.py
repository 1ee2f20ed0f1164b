"""The panel: several models or judges, and the majority of them all decides."""

import asyncio
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self

import polars as pl
from pydantic import model_validator

from judge_core.judges import rows
from judge_core.judges.base import Ask, Judge, ModelJudge, Models, nested
from judge_core.judges.voting import combine
from judge_core.store.records import CriterionInfo
from judge_core.store.schema import OVERALL

if TYPE_CHECKING:
    from judge_core.judges.kinds import AnyJudge

_MAJORITY = 0.5 + 1e-6


class Panel(Judge):
    kind: Literal["panel"] = "panel"
    models: list[str] = []
    """Each of these models answers `judge`."""
    judge: "AnyJudge | None" = None
    judges: "dict[str, AnyJudge]" = {}
    """Or judges of any kinds, by name."""

    @model_validator(mode="after")
    def _has_members(self) -> Self:
        by_model = isinstance(self.judge, ModelJudge) and self.models and not self.judges
        if not (by_model or (self.judges and not self.models and not self.judge)) or len(self.members) < 2:
            raise ValueError("give two or more `models` and the `judge` that they answer, or two or more `judges`")
        return self

    @cached_property
    def members(self) -> dict[str, Judge]:
        given = {name: self.judge.changed(model=name) for name in self.models} if self.judge else self.judges
        return {name: nested(judge, self) for name, judge in given.items()}

    async def score(self, cases: pl.DataFrame, ask: Ask) -> pl.DataFrame:
        scored = await asyncio.gather(*(judge.score(cases, ask) for judge in self.members.values()))
        shared = pl.col("criterion").is_in([OVERALL, *(criterion.name for criterion in self.criteria_info())])
        votes = [rows.as_votes(it, pl.lit(f"member={name}")) for name, it in zip(self.members, scored, strict=True)]
        return pl.concat([combine(pl.concat(scored).filter(rows.is_final, shared), _MAJORITY), *votes])

    def criteria_info(self) -> list[CriterionInfo]:
        """The criteria that all members have alike. The others count only through each member's `overall`."""
        first, *others = (judge.criteria_info() for judge in self.members.values())
        return [criterion for criterion in first if all(criterion in other for other in others)]

    def parts(self) -> list[Judge]:
        return list(self.members.values())

    def identity(self, models: Models) -> dict[str, Any]:
        return {"kind": self.kind, "members": [judge.identity(models) for judge in self.members.values()]}
