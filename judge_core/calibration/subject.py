"""The criterion of a stored run that labels are about."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl
from pydantic import TypeAdapter

from judge_core.analysis.report import incomplete, require_rows
from judge_core.analysis.wording import measure
from judge_core.bundled import read_sql
from judge_core.cases.roles import listed
from judge_core.errors import UsageError
from judge_core.judges.base import Judge
from judge_core.judges.criteria import Criterion
from judge_core.judges.kinds import AnyJudge
from judge_core.judges.rubric import Rubric
from judge_core.store.queries import Queries
from judge_core.store.records import CriterionInfo, JudgeInfo, Run
from judge_core.store.schema import OVERALL
from judge_core.store.store import Store


@dataclass(frozen=True)
class Subject:
    store: Store
    run: Run
    judge: JudgeInfo
    criterion: CriterionInfo
    vote: str | None = None
    """Stands for these votes, such as `stage=cheap`, rather than for the scores."""

    @classmethod
    def of(cls, store: Store, run: Run, judge: str | None, criterion: str | None) -> "Subject":
        """A name may be None where there is only one to choose."""
        if run.status != "complete":
            raise UsageError(incomplete(run))
        require_rows(store, run)
        judges = {it.name: it for it in run.judges}
        having = [it.name for it in run.judges if any(own.name == criterion for own in it.criteria)]
        info = judges[chosen("judge", judge, list(judges), having, f"Run {run.run_id}")]
        criteria = {it.name: it for it in info.criteria}
        name = chosen("criterion", criterion, [*criteria, OVERALL], list(criteria), f"The judge {info.name}")
        return cls(store, run, info, criteria.get(name) or CriterionInfo(name=OVERALL, scale="number", low=0, high=1))

    @property
    def name(self) -> str:
        return measure(self.judge.name, self.criterion.name)

    @cached_property
    def settings(self) -> Judge | None:
        """The judge as the run's suite had it, but for the user's code."""
        given = json.loads(self.run.config, object_hook=_without_code).get("judges", {}).get(self.judge.name)
        return TypeAdapter(AnyJudge).validate_python(given) if given else None

    @cached_property
    def definition(self) -> Criterion | None:
        """The criterion as a rubric puts it, if it is a rubric's."""
        rubrics = (it for it in _within(self.settings) if isinstance(it, Rubric))
        return next((it.criteria[self.criterion.name] for it in rubrics if self.criterion.name in it.criteria), None)

    def queries(self) -> Queries:
        """A connection on which the view `judged` holds this criterion's rows."""
        queries = Queries(
            self.store, run=self.run.run_id, judge=self.judge.name, criterion=self.criterion.name, vote=self.vote
        )
        queries.connection.execute(read_sql("calibration/_prepare"))
        return queries


def query(queries: Queries, name: str, **frames: pl.DataFrame) -> pl.DataFrame:
    """The result of a file in sql/calibration, which reads these frames as tables."""
    for table, frame in frames.items():
        queries.connection.register(table, frame)
    rows: pl.DataFrame = queries.connection.sql(read_sql(f"calibration/{name}")).pl()
    return rows


def chosen(what: str, given: str | None, names: Sequence[str], likely: Sequence[str], owner: str) -> str:
    if given in names:
        return str(given)
    if given is None and len(only := likely or names) == 1:
        return only[0]
    problem = f"{owner} has no {what} {given!r}" if given else f"{owner} has more than one {what}"
    raise UsageError(f"{problem}. Give --{what} with one of {listed(names)}.")


def _without_code(settings: dict[str, Any]) -> dict[str, Any]:
    """A lambda or a local function is recorded under a name that no suite could give."""
    code = [key for key in ("python", "extract") if "kind" in settings and isinstance(settings.get(key), str)]
    return settings | dict.fromkeys(code, "not:loaded")


def _within(judge: Judge | None) -> Iterator[Judge]:
    if judge:
        yield judge
        for part in judge.parts():
            yield from _within(part)
