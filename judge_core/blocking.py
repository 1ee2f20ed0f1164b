"""Calling async code from sync code, whether or not the caller has a loop running."""

import asyncio
import threading
from collections.abc import Coroutine
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")


def run_blocking(work: Coroutine[Any, Any, T]) -> T:
    """Run it on a thread and loop of its own. An interrupt cancels it and waits for it to clean up."""
    started: Future[asyncio.Task[Any]] = Future()
    outcome: Future[T] = Future()

    async def main() -> T:
        task = asyncio.ensure_future(work)
        started.set_result(task)
        return await task

    def serve() -> None:
        try:
            outcome.set_result(asyncio.run(main()))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=serve, name="nightjudge", daemon=True).start()
    try:
        while not wait(
            [outcome], timeout=0.5
        ).done:  # a wait with no timeout hides interrupts raised from other threads
            pass
    except BaseException:
        task = started.result()
        with suppress(RuntimeError):  # the loop has just closed
            task.get_loop().call_soon_threadsafe(task.cancel)
        wait([outcome])
        raise
    return outcome.result()
