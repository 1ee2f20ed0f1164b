"""Scoring a run's lanes on Prefect's task runners: local processes, or a Dask cluster."""

import logging
import multiprocessing
import os
import signal
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, contextmanager, suppress

from prefect.exceptions import CrashedRun
from prefect.task_runners import ProcessPoolTaskRunner

from judge_core.errors import RunStopped, UsageError
from judge_core.run.lanes import ask_to_stop, lane_count, read_statuses
from judge_core.run.options import Options
from judge_core.run.plan import Plan
from pipelines import judge_tasks as tasks
from pipelines import judge_ui as ui
from pipelines.judge_prefect import is_quiet, quieten

log = logging.getLogger("judge_core.run")

_MOST_DEATHS = 3
_WIND_DOWN_SECONDS = 15


@contextmanager
def scoring(options: Options) -> Iterator[tuple[Options, Callable[[Plan], None]]]:
    """The score step for these options, and the options with the number of workers settled."""
    if not options.dask:
        yield options, _score_locally
        return
    try:
        from pipelines.judge_dask import on_cluster
    except ModuleNotFoundError:
        raise UsageError("--dask needs the dask extra: install nightjudge with [dask].") from None
    with on_cluster(options) as settled:
        yield settled


def supervise(plan: Plan, start: Callable[[int], tasks.Submitted]) -> None:
    """Run every lane, again if its worker dies. When one fails or this is interrupted, stop the rest."""
    running, deaths = dict[int, tasks.Submitted](), Counter[int]()
    try:
        running |= {lane: start(lane) for lane in range(lane_count(plan))}
        while running:
            time.sleep(0.05)
            for lane in [lane for lane, future in running.items() if future.wrapped_future.done()]:
                try:
                    (future := running.pop(lane)).result()
                except (BrokenExecutor, CrashedRun):
                    ui.mark_crashed(future.task_run_id)
                    deaths[lane] += 1
                    if deaths[lane] == _MOST_DEATHS:
                        raise keeps_dying() from None
                    log.warning("The worker of lane %s has died. Another carries on from its last replies.", lane + 1)
                    running[lane] = start(lane)
    except BaseException:
        ask_to_stop(plan.shards.staging)
        _wait_for_wind_down(plan)
        raise


def keeps_dying() -> RunStopped:
    return RunStopped(
        "Worker after worker has died on the same cases. Check their memory, and any code of the suite's."
    )


def _wait_for_wind_down(plan: Plan) -> None:
    deadline = time.monotonic() + _WIND_DOWN_SECONDS
    with suppress(OSError):
        while time.monotonic() < deadline and any(it.is_active for it in read_statuses(plan.shards.staging)):
            time.sleep(0.1)


def _score_locally(plan: Plan) -> None:
    if lane_count(plan) < plan.options.workers:
        log.info("Using %s of the workers: the cases or a model's concurrency allow no more.", lane_count(plan))
    if lane_count(plan) == 1:
        tasks.call("score", tasks.score_lane, plan, 0)
        return
    with ExitStack() as pools:

        def start(lane: int) -> tasks.Submitted:
            """In a pool of its own, since a pool that loses one process ends the others."""
            pool = pools.enter_context(ProcessPoolTaskRunner(1, initializer=_become_worker, initargs=(is_quiet(),)))
            with _deaf_to_ctrl_c():
                return tasks.submit(pool, f"score lane {lane + 1}", _score_in_worker, plan, lane)

        supervise(plan, start)


@contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """A process started meanwhile stays so. Ctrl-C reaches them all, but it is for the command to stop them."""
    if not hasattr(signal, "pthread_sigmask"):  # Windows
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


_busy = threading.Lock()


def _score_in_worker(plan: Plan, lane: int) -> None:
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the calls in flight are saved
    try:
        with _busy:
            tasks.score_lane(plan, lane)
    except KeyboardInterrupt:
        raise BrokenExecutor from None
    finally:
        signal.signal(signal.SIGTERM, before)


def _become_worker(quiet: bool) -> None:
    def go_with_parent() -> None:
        """A pool's process would wait for work for ever. Its lane notices by itself, and first saves its replies."""
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        _busy.acquire(timeout=_WIND_DOWN_SECONDS)
        os._exit(1)

    threading.Thread(target=go_with_parent, daemon=True).start()
    if quiet:
        quieten()
