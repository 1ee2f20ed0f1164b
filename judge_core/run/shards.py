"""Checking a dataset against a suite, and staging it in shards."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import polars as pl

from judge_core.actions.checks import check_conditions
from judge_core.cases.dataset import Dataset
from judge_core.cases.roles import spelled_like
from judge_core.cases.sessions import session_cases
from judge_core.cases.stored import stored_metadata
from judge_core.errors import UsageError
from judge_core.judges.selection import check_selection
from judge_core.run import incremental
from judge_core.run.options import Options
from judge_core.store.store import Store
from judge_core.store.work import Staging
from judge_core.suite.spec import Suite

INPUT = "input"
"""The kind under which shards are staged."""
# A shard's requests are all in memory at once, so these are divided by the calls that a case takes.
_MOST_BYTES, _MOST_ASKED_ROWS = 12 << 20, 10_000
_MOST_ROWS, _MOST_SHARED_ROWS, _FEWEST_ROWS = 100_000, 500, 100


class Shard(NamedTuple):
    number: int
    scope: str
    cases: int


@dataclass(frozen=True)
class Shards:
    staging: Staging
    parts: list[Shard]
    dataset: str
    dataset_hash: str
    aliases: Mapping[str, str]
    """For each column that fills a role, its other name and the one that it has in the shards."""
    metadata: Mapping[str, str]

    def read(self, shard: Shard) -> pl.DataFrame:
        return self.staging.read(INPUT, shard.number)


def with_aliases(cases: pl.DataFrame, aliases: Mapping[str, str]) -> pl.DataFrame:
    """The cases as a suite sees them: a mapped column answers to its own name too."""
    return cases.with_columns(cases[role].alias(name) for name, role in aliases.items() if name not in cases)


def stage_shards(suite: Suite, options: Options, store: Store, staging: Staging) -> Shards:
    """Reads the whole dataset once, so that every fault in it is found before anything is spent."""
    source = suite.dataset if options.dataset is None else options.dataset
    if source is None:
        raise UsageError("There is no dataset. Name one in the suite under `dataset`, or give --dataset.")
    limits, parts = _limits(suite, options), list[Shard]()
    dataset: Dataset
    if suite.incremental:
        dataset = new = incremental.open_new_rows(source, suite, options, store)
        new.as_seen = lambda cases: with_aliases(cases, _aliases(new))
        batches = incremental.batches(new, staging, *limits)
    else:
        dataset = Dataset(source, suite.columns, store=store, limit=options.limit)
        batches = dataset.batches(*limits)
    if (first := next(batches, None)) is None:  # only an incremental suite may have no rows
        return Shards(staging, [], dataset.name, dataset.content_hash, {}, {})
    aliases, metadata = check_against(suite, dataset, first), stored_metadata(first)

    def stage(frames: Iterable[pl.DataFrame], scope: str) -> None:
        for frame in frames:
            staging.write(INPUT, len(parts), frame)
            parts.append(Shard(len(parts), scope, len(frame)))

    stage(chain([first], batches), "case")
    if any(judge.scope == "session" for judge in suite.judges.values()):
        frames = (staging.read(INPUT, shard.number) for shard in list(parts))
        stage(session_cases(frames, dataset.roles["session"], dataset.roles.get("time"), *limits), "session")
    return Shards(staging, parts, dataset.name, dataset.content_hash, aliases, metadata)


def check_against(suite: Suite, dataset: Dataset, cases: pl.DataFrame) -> dict[str, str]:
    """Refuse a suite that names columns the dataset lacks, or whose SQL cannot run on them. Gives the aliases."""
    # A slice's header may be spelled another way tonight.
    respelled = {name: spelled_like(name, dataset.columns) for name in suite.slices if name not in cases}
    respelled = {name: alike for name, alike in respelled.items() if len(alike) == 1}
    _require_columns(suite, dataset, besides=respelled)
    aliases = _aliases(dataset) | {name: alike for name, (alike,) in respelled.items()}
    no_cases = with_aliases(cases.clear(), aliases)
    for name, judge in suite.judges.items():
        try:
            check_selection(judge, no_cases)
            judge.check(no_cases, suite.model)
        except UsageError as error:
            raise UsageError(f"In the judge {name}: {error}") from None
    check_conditions(suite, no_cases)
    return aliases


def _aliases(dataset: Dataset) -> dict[str, str]:
    return dict((role, name) if name in dataset.columns else (name, role) for role, name in dataset.roles.items())


def _limits(suite: Suite, options: Options) -> tuple[int, int]:
    calls = suite.judge_calls_per_case() + bool(suite.target)
    runs_python = any(judge.kind == "code" for judge in suite.judges.values())
    rows = _MOST_ASKED_ROWS // max(calls, 1) if calls or runs_python else _MOST_ROWS // len(suite.judges)
    if options.workers > 1 and (calls or runs_python):
        rows = min(rows, _MOST_SHARED_ROWS)
    return max(rows, _FEWEST_ROWS), max(_MOST_BYTES // max(calls, 1), 1 << 20)


def _require_columns(suite: Suite, dataset: Dataset, besides: Container[str]) -> None:
    made = suite.target.makes if suite.target else set()
    if suite.target:
        dataset.require("input", needed_by="the target")
    for name, judge in suite.judges.items():
        needs = set(judge.needs()) - made
        if judge.scope == "session":
            needs = needs - {"messages"} | {"session"}
        for column in sorted(needs):
            dataset.require(column, needed_by=f"the judge {name}")
    for column in suite.slices:
        if column not in besides:
            dataset.require(column, needed_by="`slices`")
    if suite.gate.cluster:
        dataset.require(suite.gate.cluster, needed_by="`gate.cluster`")
