"""The Python API: judge one answer, or run a suite."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypedDict, Unpack

from judge_core.blocking import run_blocking
from judge_core.cases.dataset import Dataset
from judge_core.errors import UsageError
from judge_core.judges.base import Judge
from judge_core.models.engine import Engine, Tally
from judge_core.models.spec import ModelSpec
from judge_core.results import Judgement, RunResult
from judge_core.run.driver import Steps, execute
from judge_core.run.judging import judge_cases
from judge_core.run.options import Options
from judge_core.run.plan import Plan
from judge_core.run.progress import log_lines
from judge_core.run.score import score
from judge_core.run.shards import check_against
from judge_core.store.store import Store
from judge_core.suite.load import SuiteSource, load_suite

StorePath = str | os.PathLike[str] | None


class Model(Protocol):
    """Your own model."""

    async def complete(self, messages: list[dict[str, str]], schema: dict[str, Any] | None) -> str | dict[str, Any]:
        """The reply to these chat messages: an object that fits the JSON Schema, as text or decoded."""


ModelSource = Model | ModelSpec | Mapping[str, Any] | str
JudgeSource = Judge | Mapping[str, Any] | str


class RunOptions(TypedDict, total=False):
    """As the command line's options of the same names."""

    run_id: str | None
    baseline: str | None
    tags: list[str]
    fresh: bool
    limit: int | None
    max_cost: float | None
    batch: bool


async def ajudge(
    criteria: JudgeSource,
    *,
    model: ModelSource | Mapping[str, ModelSource] | None = None,
    context: Sequence[str] | None = None,
    **case: Any,
) -> Judgement:
    """Judge one case, given by keywords: `input`, `output`, `expected`, `context`, `messages` or your own columns.

    `criteria` is a question, a rubric's criteria, or any judge. `model` is `provider:id`, a model's settings or your
    own model; for a panel or a fallback, a mapping of them by name. Nothing is stored or cached.
    """
    case |= {"context": context} if context is not None else {}
    given = {"judges": {"judge": _as_judge(criteria, case)}, "models": _as_models(model)}
    suite = load_suite(given, Store())
    dataset = Dataset([{"id": "case", **case}], suite.columns)
    (cases,) = dataset.batches(1, 1)
    aliases = check_against(suite, dataset, cases)
    engine = Engine(suite.models_in_use())
    try:
        suite.require_keys()
        _, judged = await judge_cases(suite, cases, engine, Tally(), suite.judges["judge"].scope, aliases)
    finally:
        await engine.close()
    if isinstance(engine.halted, UsageError):
        raise engine.halted
    return Judgement.from_rows(judged["judge"])


def judge(
    criteria: JudgeSource,
    *,
    model: ModelSource | Mapping[str, ModelSource] | None = None,
    context: Sequence[str] | None = None,
    **case: Any,
) -> Judgement:
    """`ajudge`, blocking. It works inside a running event loop too."""
    return run_blocking(ajudge(criteria, model=model, context=context, **case))


def run_suite(
    suite: SuiteSource, dataset: Any = None, *, store: StorePath = None, **options: Unpack[RunOptions]
) -> RunResult:
    """Run a suite (a file, a mapping or a Suite) on its dataset or on this one: an address, a table or a list of dicts.

    Raises UsageError for bad input, and RunStopped if it must stop early; calling it again then resumes it.
    """
    return _run(suite, Options(dataset, **options), Store(store), Steps())


async def arun_suite(
    suite: SuiteSource, dataset: Any = None, *, store: StorePath = None, **options: Unpack[RunOptions]
) -> RunResult:
    """`run_suite`, with every call made on the caller's event loop."""
    loop, scoring = asyncio.get_running_loop(), list[asyncio.Task[Any]]()
    cancelled = False

    async def score_on_loop(plan: Plan) -> None:
        if cancelled:
            raise asyncio.CancelledError
        scoring.append(asyncio.ensure_future(score(plan)))
        await scoring[0]

    steps = Steps(score=lambda plan: asyncio.run_coroutine_threadsafe(score_on_loop(plan), loop).result())
    running = asyncio.ensure_future(asyncio.to_thread(_run, suite, Options(dataset, **options), Store(store), steps))
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        cancelled = True
        for task in scoring:
            task.cancel()
        await asyncio.gather(running, return_exceptions=True)  # so that its replies are saved and its run is free
        raise


def _run(suite: SuiteSource, options: Options, store: Store, steps: Steps) -> RunResult:
    return RunResult(store, execute(load_suite(suite, store), options, store, steps, [log_lines]))


def _as_judge(criteria: JudgeSource, case: Mapping[str, Any]) -> Any:
    if isinstance(criteria, Judge) or (isinstance(criteria, Mapping) and criteria.keys() & {"kind", "criteria"}):
        return criteria
    # Whatever the caller passed is meant to be seen.
    evidence = [name for name, value in case.items() if value is not None and name != "output"]
    return {
        "criteria": {"quality": criteria} if isinstance(criteria, str) else criteria,
        "evidence": evidence if "messages" in case and "output" not in case else [*evidence, "output"],
    }


def _as_models(model: Any) -> dict[str, Any]:
    def one(given: Any) -> Any:
        if not isinstance(given, str):
            return given
        provider, _, name = given.partition(":")
        return {"provider": provider, "model": name} if name else {"provider": provider}

    if isinstance(model, Mapping) and not model.keys() & ModelSpec.model_fields.keys():
        return {name: one(it) for name, it in model.items()}
    return {} if model is None else {"model": one(model)}
