"""A throw-away Prefect server, for a flow run with no Prefect API to talk to.

Prefect's own starts only once Prefect is imported, migrates the database in PREFECT_HOME (slowly, and fatally when two
start together), and outlives a killed parent. This one loads while the parent does, keeps a database of its own, and
goes when the parent goes, which is after Prefect has sent its last logs.
"""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import urllib.request
from typing import Any

_START_SECONDS = 180
_UNWANTED = (
    "ANALYTICS_ENABLED",
    "DATABASE_MIGRATE_ON_START",
    "REGISTER_BLOCKS_ON_START",
    "MEMOIZE_BLOCK_AUTO_REGISTRATION",
)
_running: list["ThrowAwayServer"] = []
"""Keeps each one's standard input open to the very end, since it goes when that closes."""


class ThrowAwayServer:
    def __init__(self) -> None:
        """Starts it without waiting."""
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-P", __file__],
            env={name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            start_new_session=True,  # Ctrl-C is for the parent, which still has a state to report
        )
        _running.append(self)
        assert self._process.stdout
        with self._process.stdout as said:
            self.url, _, self.home = os.fsdecode(said.readline()).strip().partition(" ")

    def adopt(self) -> None:
        """Make it this process's API and Prefect home, for every thread and child. Best before Prefect is imported."""
        os.environ.update(PREFECT_API_URL=self.url, PREFECT_HOME=self.home)
        os.environ.pop("PREFECT_PROFILE", None)
        if (proxies := urllib.request.getproxies()) and (direct := proxies.get("no", "")) != "*":
            os.environ["no_proxy"] = f"{direct},127.0.0.1".lstrip(",")

    def wait(self) -> None:
        """Its socket listens from the start, so one request lasts until it is up."""
        try:
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            direct.open(f"{self.url}/health", timeout=_START_SECONDS).close()
        except (OSError, ValueError) as error:
            self._log.seek(0)
            said = self._log.read().decode(errors="replace")
            raise RuntimeError(f"Prefect's temporary server did not start.\n{said}") from error


def _serve() -> None:
    listener, home = socket.create_server(("127.0.0.1", 0)), tempfile.mkdtemp(prefix="nightjudge-prefect-")

    def go_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        shutil.rmtree(home, ignore_errors=True)
        os._exit(0)

    threading.Thread(target=go_with_parent, daemon=True).start()
    os.write(sys.stdout.fileno(), os.fsencode(f"http://127.0.0.1:{listener.getsockname()[1]}/api {home}\n"))
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    os.chdir(home)  # away from the project's prefect.toml and .env, which may name a real database
    os.environ.update({f"PREFECT_SERVER_{name}": "false" for name in _UNWANTED}, PREFECT_HOME=home, DO_NOT_TRACK="1")
    try:
        _run_server(listener)
    finally:
        shutil.rmtree(home, ignore_errors=True)


def _run_server(listener: socket.socket) -> None:
    import asyncio
    import gc

    gc.disable()  # loading makes a great many objects and no garbage
    import uvicorn
    from prefect.server.api.server import create_app
    from prefect.server.database import provide_database_interface
    from sqlalchemy.schema import CreateIndex, CreateTable

    async def main() -> None:
        database: Any = provide_database_interface()
        async with (await database.engine()).begin() as connection:  # far quicker than the migrations
            for table in database.Base.metadata.tables.values():
                await connection.execute(CreateTable(table))
                for index in table.indexes:
                    await connection.execute(CreateIndex(index, if_not_exists=True))  # some are declared twice
        server = uvicorn.Server(uvicorn.Config(create_app(ephemeral=True), log_level="error"))
        gc.freeze()
        gc.enable()
        await server.serve([listener])

    asyncio.run(main())


if __name__ == "__main__":
    _serve()
