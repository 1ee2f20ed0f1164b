"""A row of `runs`, as Python objects."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from judge_core.store.schema import FORMAT_VERSION

GateVerdict = Literal["pass", "fail", "undecided"]


class CriterionInfo(BaseModel, frozen=True):
    name: str
    scale: Literal["likert", "binary", "choices", "number"]
    low: float | None = None
    high: float | None = None
    labels: list[str] = []


class JudgeInfo(BaseModel, frozen=True):
    name: str
    kind: str
    hash: str
    version: str | None = None
    criteria: list[CriterionInfo]
    """Without `overall`, which every judge has."""


class Run(BaseModel, frozen=True):
    run_id: str
    suite: str
    status: Literal["complete", "incomplete"] = "incomplete"
    verdict: GateVerdict | None = None
    note: str | None = None
    """The gate's sentence, or why the run stopped."""
    baseline: str | None = None
    started_at: datetime
    finished_at: datetime | None = None
    tags: list[str] = []
    git_commit: str | None = None
    dataset: str
    dataset_hash: str
    suite_hash: str
    cases: int
    case_limit: int | None = None
    fresh: bool = False
    slices: list[str] = []
    judges: list[JudgeInfo]
    config: str
    """The resolved suite as JSON. It names environment variables, never their values."""
    work_id: str
    """The run's folder under `work/`. It stays the same when the run is taken over under another id."""
    format_version: int = FORMAT_VERSION
