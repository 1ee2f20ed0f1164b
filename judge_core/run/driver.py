"""The three steps in order, and what is recorded when they are cut short."""

import errno
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from judge_core.actions.fire import fire_on_stop
from judge_core.blocking import run_blocking
from judge_core.errors import RunStopped, UsageError
from judge_core.location import Unreachable
from judge_core.models.batch.receipts import Receipts
from judge_core.run.finish import Outcome, finish, nothing_to_do
from judge_core.run.options import Options
from judge_core.run.plan import Plan, make_plan
from judge_core.run.progress import Display, watching
from judge_core.run.score import score
from judge_core.store.journal import read_journal
from judge_core.store.store import Store
from judge_core.store.work import Attempt
from judge_core.suite.spec import Suite

_OUT_OF_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def score_here(plan: Plan) -> None:
    if plan.options.uses_workers:
        raise UsageError("Several workers need a Prefect task runner. Use `nightjudge run` or pipelines.judge_flow.")
    run_blocking(score(plan))


@dataclass(frozen=True)
class Steps:
    """Where each step runs: in this process, or as a task of the Prefect flow."""

    plan: Callable[[Suite, Options, Attempt], Plan] = make_plan
    score: Callable[[Plan], None] = score_here
    finish: Callable[[Plan], Outcome] = finish


def execute(suite: Suite, options: Options, store: Store, steps: Steps, displays: Sequence[Display] = ()) -> Outcome:
    with Attempt(store) as attempt:
        plan = None
        try:
            plan = steps.plan(suite, options, attempt)
            if not plan.shards.parts:
                return nothing_to_do(plan)
            with watching(plan, () if options.batch else displays):  # a batch run logs what it is waiting for
                steps.score(plan)
            return steps.finish(plan)
        except BaseException as raised:
            error = _plain(raised, store)
            if plan and isinstance(error, Unreachable):  # it was there at the start
                error = RunStopped(str(error))
            if plan:
                with suppress(OSError):
                    _record_stop(plan, error)
                if isinstance(error, Exception):  # an interruption is somebody's own doing
                    with suppress(OSError):
                        fire_on_stop(plan, _why(error))
            if isinstance(error, RunStopped):
                named = f" with --run-id {plan.run.run_id}" if plan and suite.target else ""
                raise RunStopped(f"{error} The same command{named} carries on from here.") from None
            raise error from error.__cause__


def _plain(error: BaseException, store: Store) -> BaseException:
    """The error itself, out of the groups that concurrent tasks wrap it in. A full disk is a stop, not a crash."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, OSError) and error.errno in _OUT_OF_ROOM:
        return RunStopped(f"There is no room to write in {store.root}: {error.strerror}. Make some.")
    return error


def _record_stop(plan: Plan, error: BaseException) -> None:
    """Say in the run's record why it is incomplete. A run that was set up wrongly and got no reply leaves no record."""
    store, run = plan.store, plan.run
    is_setup = isinstance(error, UsageError) and not Receipts(plan.journal)
    if is_setup and not any("ok" in calls["status"] for calls in read_journal(plan.journal)):
        store.file("starts", run.run_id).remove()
        plan.journal.remove()
        return
    store.write("starts", run.run_id, [run.model_dump() | {"note": _why(error)}])


def _why(error: BaseException) -> str:
    if isinstance(error, RunStopped | UsageError):
        return str(error)
    return (
        f"The run crashed with {type(error).__name__}." if isinstance(error, Exception) else "The run was interrupted."
    )
