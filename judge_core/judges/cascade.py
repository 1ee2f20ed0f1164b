"""The cascade: a cheap model settles the cases that it is sure of, and the full judge takes the rest."""

import asyncio
from functools import cached_property
from typing import Any, Literal, Self

import polars as pl
from pydantic import model_validator

from judge_core.errors import UsageError
from judge_core.expressions import evaluate, sampled
from judge_core.hashing import content_hash
from judge_core.judges import rows
from judge_core.judges.base import Ask, Judge, Models, nested
from judge_core.judges.cheap_stage import CheapStage, Extract
from judge_core.judges.rubric import Rubric
from judge_core.settings import Settings, Share
from judge_core.store.records import CriterionInfo
from judge_core.store.schema import OVERALL

CHEAP, FULL = "stage=cheap", "stage=full"
_SHARED = ("criteria", "threshold", "instructions", "evidence", "template")
_is_overall = pl.col("criterion") == OVERALL


class Thresholds(Settings):
    """What a backtest found."""

    judge_hash: str
    """The hash of the cascade that they were found for, without thresholds."""
    target: Share
    """The share of all cases that may get another answer than the full judge's."""
    confidence: dict[str, Share]
    """For each label, the least confidence at which the cheap stage's answer is accepted."""


def is_accepted(thresholds: Thresholds | None) -> pl.Expr:
    """Over the cheap stage's `answer` and `confidence`."""
    least = thresholds.confidence if thresholds else {}
    needed = pl.col("answer").replace_strict(least, default=None, return_dtype=pl.Float64)
    return (pl.col("confidence") >= needed).fill_null(False)


class Cascade(Judge):
    kind: Literal["cascade"] = "cascade"
    cheap: str
    """The model that answers first. It must give probabilities."""
    full: Rubric
    """The rubric that both stages answer, with the model that takes what the cheap one is unsure of."""
    extract: Extract | None = None
    """What the cheap model sees instead of the rubric's evidence: names with their SQL, or a Python function."""
    audit: Share = 0.02
    """The share of accepted cases that the full judge checks."""
    thresholds: Thresholds | None = None
    """By default, those that `nightjudge backtest --save` left in the store for this very judge."""

    @model_validator(mode="after")
    def _chooses_the_cases_itself(self) -> Self:
        nested(self.full, self)
        return self

    @cached_property
    def stages(self) -> tuple[Judge, Judge]:
        shared = {name: getattr(self.full, name) for name in _SHARED}
        return nested(CheapStage(model=self.cheap, extract=self.extract, **shared), self), nested(self.full, self)

    async def score(self, cases: pl.DataFrame, ask: Ask) -> pl.DataFrame:
        cheap, full = self.stages
        if self.thresholds:
            first = await cheap.score(cases, ask)
            sent = (~self._routes(first)["accepted"] | self._is_audited(cases)).arg_true()
            second = rows.placed(await full.score(cases[sent], ask), sent) if len(sent) else first.clear()
        else:
            first, second = await asyncio.gather(cheap.score(cases, ask), full.score(cases, ask))
        routes = self._routes(first).join(self._agreement(first, second), "row", "left", maintain_order="left")
        accepted = pl.col("row").is_in(routes.filter("accepted")["row"].implode())
        details = routes.select(pl.struct(pl.exclude("row")).struct.json_encode()).to_series()
        noted = first.with_columns(detail=pl.when(_is_overall).then(details.gather(first["row"])))
        return pl.concat(
            [
                first.filter(accepted).with_columns(reason=_confidence_in_words()),
                second.filter(rows.is_final, ~accepted),
                rows.as_votes(noted, pl.lit(CHEAP)),
                rows.as_votes(second, pl.lit(FULL)),
            ]
        )

    def criteria_info(self) -> list[CriterionInfo]:
        return self.full.criteria_info()

    def parts(self) -> list[Judge]:
        return list(self.stages)

    def check(self, no_cases: pl.DataFrame, models: Models) -> None:
        super().check(no_cases, models)
        if self.thresholds and self.thresholds.judge_hash != self.bare_hash(models):
            raise UsageError("The thresholds belong to another version of this cascade. Remove them, and backtest it.")
        if not (models(self.full.model).writes_text or all(it.use_probabilities for it in self.full.criteria.values())):
            raise UsageError(
                "The full judge is a decision model, whose scores are probabilities. For the cheap stage's to be "
                "the same, give each criterion `use_probabilities: true`."
            )

    def identity(self, models: Models) -> dict[str, Any]:
        """Thresholds decide who answers, so they are part of the instrument. The audit changes no score."""
        tuned = {"thresholds": self.thresholds.confidence} if self.thresholds else {}
        return {"kind": self.kind, "stages": [stage.identity(models) for stage in self.stages], **tuned}

    def bare_hash(self, models: Models) -> str:
        return content_hash(self.changed(thresholds=None).identity(models))[:16]

    def _routes(self, first: pl.DataFrame) -> pl.DataFrame:
        """For each case in order: the cheap stage's answer, its confidence, and whether that is enough.

        With several criteria the answer is the overall verdict, and the confidence is that of the least sure.
        """
        sureness = pl.col("confidence").filter(~_is_overall)
        deciding = _is_overall if len(self.full.criteria) > 1 else ~_is_overall
        routes = first.with_columns(choice=self._choice()).group_by("row")
        return (
            routes.agg(
                answer=pl.col("choice").filter(deciding).first(),
                # Thresholds say nothing of a fallback's confidence.
                confidence=pl.when(~sureness.has_nulls() & ~pl.col("fallback").any()).then(sureness.min()),
            )
            .with_columns(accepted=is_accepted(self.thresholds))
            .sort("row")
        )

    def _agreement(self, first: pl.DataFrame, second: pl.DataFrame) -> pl.DataFrame:
        """For each case that both stages' own models answered, whether they chose alike on every criterion."""
        answered = (rows.is_final, ~_is_overall, pl.col("error").is_null(), ~pl.col("fallback"))
        one, other = (it.filter(answered).select("row", "criterion", choice=self._choice()) for it in (first, second))
        both = one.join(other, on=["row", "criterion"])
        return both.group_by("row").agg(agrees=pl.col("choice").eq_missing(pl.col("choice_right")).all())

    def _choice(self) -> pl.Expr:
        """A row's choice as text. A value between levels, from trials or probabilities, counts as the nearest."""
        choice: pl.Expr = pl.when(_is_overall).then(pl.col("verdict").fill_null("any")).otherwise("label")
        for name, criterion in self.full.criteria.items():
            if span := criterion.range:
                level = (pl.col("score") * (len(span.levels) - 1)).round().cast(pl.Int64)
                text = level.replace_strict(dict(enumerate(map(str, span.levels))), default=None)
                choice = pl.when(pl.col("criterion") == name).then(text).otherwise(choice)
        return choice

    def _is_audited(self, cases: pl.DataFrame) -> pl.Series:
        """Salted, or it would pick the very cases that `sample` picks."""
        return evaluate(sampled(self.audit), cases.select(id="audit:" + pl.col("id")))


def _confidence_in_words() -> pl.Expr:
    percent = (pl.col("confidence") * 1000 + 1e-6).floor() / 10
    return pl.format("Accepted from the cheap stage with {}% confidence.", percent)
