"""The RAG judge: five metrics from two calls, one about the answer and one about retrieval."""

import asyncio
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Annotated, Literal, NamedTuple

import orjson
import polars as pl
from pydantic import Field

from judge_core.errors import UsageError
from judge_core.judges import rows
from judge_core.judges.base import Ask, ModelJudge, Models
from judge_core.judges.evidence import ask_each, fence, read_evidence
from judge_core.judges.rag_tasks import Item, RagTasks
from judge_core.models.protocol import Answer, Evidence, Task
from judge_core.settings import Share
from judge_core.store.records import CriterionInfo

MetricName = Literal[
    "faithfulness", "answer_relevancy", "contextual_relevancy", "contextual_precision", "contextual_recall"
]


def share(hits: Sequence[bool]) -> float:
    return sum(hits) / len(hits)


def average_precision(hits: Sequence[bool]) -> float:
    """The mean, over the useful passages, of the precision at each one's rank; 0 if none is useful."""
    ranks = [rank for rank, hit in enumerate(hits, 1) if hit]
    return sum(found / rank for found, rank in enumerate(ranks, 1)) / len(ranks) if ranks else 0.0


class Metric(NamedTuple):
    items: str
    """The part of a reply that it is about."""
    mark: str
    """The yes-or-no field of each item."""
    noun: str
    formula: Callable[[Sequence[bool]], float] = share


METRICS = {
    "faithfulness": Metric("statements", "supported", "claims are supported"),
    "answer_relevancy": Metric("statements", "relevant", "statements address the question"),
    "contextual_relevancy": Metric("passages", "relevant", "passages bear on the question"),
    "contextual_precision": Metric("passages", "useful", "passages are useful", average_precision),
    "contextual_recall": Metric("expected", "supported", "expected statements are supported"),
}


class Rag(ModelJudge):
    kind: Literal["rag"] = "rag"
    metrics: Annotated[list[MetricName], Field(min_length=1)] | None = None
    """All five unless listed. Recall is skipped for a case with no expected answer."""
    instructions: str = ""
    threshold: Share = 0.5
    """The score at which each metric, and their mean, passes."""

    @cached_property
    def chosen(self) -> list[str]:
        return [name for name in METRICS if name in (self.metrics or METRICS)]

    @cached_property
    def tasks(self) -> RagTasks:
        return RagTasks({METRICS[name][:2] for name in self.chosen}, self.instructions, self.request_params)

    async def score_once(self, cases: pl.DataFrame, ask: Ask) -> pl.DataFrame:
        answer = [name for name in self.chosen if METRICS[name].items == "statements"]
        retrieval = [name for name in self.chosen if name not in answer]
        passages = ["context"] if "faithfulness" in answer else []
        reference = ["expected"] if set(retrieval) - {"contextual_relevancy"} else []
        halves = await asyncio.gather(
            self._half(cases, answer, ["input", *passages, "output"], lambda _: self.tasks.answer, ask),
            self._half(cases, retrieval, ["input", "context", *reference], self.tasks.retrieval, ask),
        )
        scored = rows.frame([*halves[0], *halves[1]])
        return rows.with_overall(scored, dict.fromkeys(self.chosen, 1.0), (), self.threshold)

    def criteria_info(self) -> list[CriterionInfo]:
        return [CriterionInfo(name=name, scale="number", low=0, high=1) for name in self.chosen]

    def needs(self) -> list[str]:
        needed = {
            "input": True,
            "output": any(METRICS[name].items == "statements" for name in self.chosen),
            "context": self.chosen != ["answer_relevancy"],
            "expected": "contextual_recall" in (self.metrics or ()),
        }
        return [name for name, is_needed in needed.items() if is_needed]

    def calls_per_case(self) -> int:
        return 2 * self.trials

    def check(self, no_cases: pl.DataFrame, models: Models) -> None:
        if not models(self.model).writes_text:
            raise UsageError("A rag judge needs a chat model to list claims. With a decision model, use a rubric.")

    def prompts(self) -> list[str]:
        return [self.tasks.answer.instructions, self.tasks.retrieval({"context": [""], "expected": ""}).instructions]

    async def _half(
        self, cases: pl.DataFrame, metrics: list[str], columns: list[str], task: Callable[[Evidence], Task], ask: Ask
    ) -> list[rows.Row]:
        if not metrics:
            return []
        shown = read_evidence(cases, columns, set(columns) - {"expected"})
        if metrics == ["contextual_recall"]:  # with no expected answer there is nothing to ask
            shown = (it if isinstance(it, Answer) or "expected" in it else Answer({}) for it in shown)
        scored: list[rows.Row] = []
        for row, answer in enumerate(await ask_each(cases, shown, lambda it: (task(it), fence(it)), self.model, ask)):
            scored += (
                rows.failed(row, metrics, answer) if answer.error else [self._row(row, it, answer) for it in metrics]
            )
        return scored

    def _row(self, row: int, name: str, answer: Answer) -> rows.Row:
        metric = METRICS[name]
        items: list[Item] = [it for it in answer.value.get(metric.items, []) if it[metric.mark] is not None]
        if not items:
            return rows.Row(row, name, rows.SKIPPED, None, None, None, "Nothing to check.", None, *rows.source(answer))
        hits = [bool(item[metric.mark]) for item in items]
        score, reason = metric.formula(hits), f"{sum(hits)} of {len(hits)} {metric.noun}."
        if missed := [str(item["text"]) for item in items if not item[metric.mark]]:
            reason += " Not: " + " | ".join(missed)
        detail = orjson.dumps([{"text": item["text"], metric.mark: item[metric.mark]} for item in items]).decode()
        verdict = rows.verdict_of(score, self.threshold)
        return rows.Row(row, name, verdict, score, score, None, reason, None, *rows.source(answer), detail=detail)
