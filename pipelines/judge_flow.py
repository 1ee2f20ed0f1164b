"""The Prefect flow: plan, score and finish as tasks, with the report as an artifact and the gate as the state."""

import inspect
import logging
import sys
from collections.abc import Callable
from dataclasses import fields
from typing import Any, get_type_hints

from pipelines.judge_prefect import run_flow, switch_off_analytics

switch_off_analytics()

from prefect import flow  # noqa: E402
from prefect.client.schemas.objects import State  # noqa: E402
from prefect.states import Completed, Failed  # noqa: E402

from judge_core.errors import RunStopped, UsageError  # noqa: E402
from judge_core.run.driver import Steps, execute  # noqa: E402
from judge_core.run.finish import Outcome  # noqa: E402
from judge_core.run.options import Options  # noqa: E402
from judge_core.store.store import Store  # noqa: E402
from judge_core.suite.load import load_suite  # noqa: E402
from pipelines import judge_tasks as tasks  # noqa: E402
from pipelines import judge_ui as ui  # noqa: E402
from pipelines.judge_workers import scoring  # noqa: E402

__all__ = ["GateNotPassed", "judge_suite", "run_flow"]


class GateNotPassed(Exception):
    """The run is complete and stored, and its verdict is `fail` or `undecided`."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome)
        self.outcome = outcome

    def __str__(self) -> str:
        return str(self.outcome.run.note)


def _is_no_verdict(record: logging.LogRecord) -> bool:
    """A deployment's process logs any failed state as a crash, with a traceback. The state has said it all."""
    is_last_word = str(record.msg).startswith("Engine execution")
    return not (is_last_word and isinstance(sys.exception(), GateNotPassed | UsageError | RunStopped))


def _with_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Spell `**options` out as the fields of Options, so that Prefect checks each and its UI has a box for each."""
    types, usual = get_type_hints(Options) | {"dataset": str | None}, Options()
    *named, _ = inspect.signature(function).parameters.values()
    for name in (field.name for field in fields(Options)):
        kind = inspect.Parameter.KEYWORD_ONLY
        named.append(inspect.Parameter(name, kind, default=getattr(usual, name), annotation=types[name]))
    function.__signature__ = inspect.Signature(named)  # type: ignore[attr-defined]
    function.__annotations__ = {it.name: it.annotation for it in named}
    return function


@flow(name="nightjudge", flow_run_name=ui.first_name, persist_result=False)
@_with_options
def judge_suite(suite: str, store: str | None = None, **options: Any) -> State[Any]:
    """Judge a suite's cases, store the scores and apply the gate. The options are those of `nightjudge run`."""
    ui.show_log()
    logging.getLogger("prefect.flow_runs").addFilter(_is_no_verdict)
    try:
        results = Store(store)
        loaded = load_suite(suite, results)
        with scoring(Options(**options)) as (settled, score_step):
            steps = Steps(plan=tasks.plan_step, score=score_step, finish=tasks.finish_step)
            outcome = execute(loaded, settled, results, steps, [ui.display.get(), ui.progress])
    except (UsageError, RunStopped) as error:
        return tasks.failed(error)
    ui.publish(outcome)
    if outcome.run.verdict == "pass":
        return Completed(message=outcome.run.note, data=outcome)
    name = "GateFailed" if outcome.run.verdict == "fail" else "Undecided"
    return Failed(name=name, message=outcome.run.note, data=GateNotPassed(outcome))
