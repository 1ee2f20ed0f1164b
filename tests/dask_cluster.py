"""A Dask scheduler and its workers, each a process of its own on loopback."""

import json
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.waiting import eventually


@contextmanager
def running(*command, log, **popen):
    """A program of this environment's, ended with the block."""
    program = Path(sys.executable).with_name(command[0])
    with log.open("a") as file:
        process = subprocess.Popen([program, *map(str, command[1:])], **{"stdout": file, "stderr": file} | popen)
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(10)
        except subprocess.TimeoutExpired:
            process.kill()


@contextmanager
def dask_cluster(folder, workers=2, threads=2, env=None):
    """Gives the address and the workers' processes. With no nanny, a worker that is killed stays dead."""
    from distributed import Client

    about, how = folder / "scheduler.json", {"log": folder / "dask.log", "env": env}
    local = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--scheduler-file", about
    with ExitStack() as stack:
        stack.enter_context(running("dask", "scheduler", "--port", 0, *local, **how))
        worker = "dask", "worker", "--no-nanny", "--nthreads", threads, "--memory-limit", 0, *local
        processes = [stack.enter_context(running(*worker, **how)) for _ in range(workers)]
        address = json.loads(eventually(lambda: about.exists() and about.read_text()))["address"]
        with Client(address) as client:
            client.wait_for_workers(workers, timeout=60)
        yield address, processes
