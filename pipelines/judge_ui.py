"""What Prefect's UI shows of a run: its name, log lines, progress and report."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import PurePath
from typing import cast
from uuid import UUID

import httpx
from prefect import get_client
from prefect.artifacts import create_markdown_artifact, create_progress_artifact, update_progress_artifact
from prefect.context import FlowRunContext, TaskRunContext
from prefect.exceptions import PrefectException
from prefect.logging.handlers import APILogHandler
from prefect.runtime import flow_run
from prefect.states import Crashed

from judge_core.analysis.render.text import render
from judge_core.run.finish import Outcome
from judge_core.run.plan import Plan
from judge_core.run.progress import Display, Progress, log_lines

log = logging.getLogger("judge_core")

_PROGRESS_SECONDS = 5
display: ContextVar[Display] = ContextVar("display", default=log_lines)
"""How progress is shown besides the artifact. The command line has a bar."""


class _ToRun(APILogHandler):
    def emit(self, record: logging.LogRecord) -> None:
        if TaskRunContext.get() or FlowRunContext.get():
            super().emit(record)


def show_log() -> None:
    """From now on, what judge_core logs inside a run goes to that run's logs too."""
    if not any(isinstance(handler, APILogHandler) for handler in log.handlers):
        log.addHandler(_ToRun())
    log.setLevel(log.level or logging.INFO)


def first_name() -> str:
    """Until the run has an id, which one with bad input never gets."""
    return (
        f"{PurePath(str(flow_run.get_parameters()['suite'])).name} {flow_run.get_scheduled_start_time():%Y%m%d-%H%M%S}"
    )


def name_run(plan: Plan) -> None:
    with get_client(sync_client=True) as client:
        client.set_flow_run_name(UUID(flow_run.get_id()), f"{plan.run.suite} {plan.run.run_id or 'nothing new'}")


@contextmanager
def progress(plan: Plan) -> Iterator[Callable[[Progress], None]]:
    artifact = cast(UUID, create_progress_artifact(0, description="Starting."))
    due, latest = 0.0, None

    def send(it: Progress) -> None:
        with _only_for_show():
            update_progress_artifact(artifact, 100 * it.done / it.total, str(it))

    def show(it: Progress) -> None:
        nonlocal due, latest
        latest = it
        if it.seconds >= due:
            due = it.seconds + _PROGRESS_SECONDS
            send(it)

    try:
        yield show
    finally:
        if latest:
            send(latest)


def mark_crashed(task_run: UUID) -> None:
    """For a task whose worker did not live to say so."""
    with _only_for_show(), suppress(PrefectException), get_client(sync_client=True) as client:
        client.set_task_run_state(task_run, Crashed(message="Its worker died."), force=True)


def publish(outcome: Outcome) -> None:
    """Each under a key of the suite's, so that the UI keeps the nights together."""
    if not outcome.run.run_id:  # an incremental run with nothing to judge
        return
    suite = re.sub(r"[^a-z0-9]+", "-", outcome.run.suite.lower()).strip("-") or "suite"
    for kind, document in zip(("report", "comparison"), outcome.documents, strict=False):
        with _only_for_show():
            create_markdown_artifact(render([document], "markdown"), f"{suite}-{kind}", f"Run {outcome.run.run_id}")


@contextmanager
def _only_for_show() -> Iterator[None]:
    """A run that is being paid for does not end because the Prefect API is away for a moment."""
    try:
        yield
    except httpx.HTTPError as error:
        log.warning("Prefect's UI could not be updated: %s", type(error).__name__)
