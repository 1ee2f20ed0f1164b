"""What has been sent: a run's rows of the `actions` table, and when each recipient last heard from a suite."""

from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import orjson
import polars as pl

from judge_core.hashing import content_hash
from judge_core.store.records import Run
from judge_core.store.store import Store

SENT, ADDED, HELD, FAILED, UNKNOWN = "sent", "added", "held", "failed", "unknown"


class Delivery(NamedTuple):
    action: str
    event: str
    """`cases`, the gate's verdict, or `stopped`."""
    target: str
    """The environment variable's name, or the dataset's path."""


class Deliveries:
    """The file is named after the work id, which a run keeps when it is taken over under another id."""

    def __init__(self, store: Store, run: Run) -> None:
        self._store, self._run = store, run
        file = store.file("actions", run.work_id)
        stored = pl.read_parquet(file.read()).to_dicts() if file.exists() else []
        self.rows = {Delivery(*(row[name] for name in Delivery._fields)): row for row in stored}
        if any(row["run_id"] != run.run_id for row in stored):
            self._save()

    def record(self, delivery: Delivery, status: str, cases: int | None, message: str | None = None) -> None:
        outcome = {"status": status, "cases": cases, "message": message, "fired_at": datetime.now(UTC)}
        self.rows[delivery] = delivery._asdict() | outcome
        self._save()

    def _save(self) -> None:
        own = {"run_id": self._run.run_id, "suite": self._run.suite}
        self._store.write("actions", self._run.work_id, [row | own for row in self.rows.values()])


class Cooldown:
    """One recipient's, of one action and event. It is kept apart from the runs, which may be pruned."""

    def __init__(self, store: Store, suite: str, delivery: Delivery) -> None:
        self._file = store.root / "cooldowns" / f"{content_hash([suite, *delivery])}.json"
        state: dict[str, Any] = orjson.loads(self._file.read()) if self._file.exists() else {}
        self._sent_at: str | None = state.get("sent_at")
        self.held_runs: int = state.get("held_runs", 0)
        self.held_cases: int = state.get("held_cases", 0)

    def until(self, length: timedelta) -> datetime | None:
        """When it ends; None if it has."""
        end = datetime.fromisoformat(self._sent_at) + length if self._sent_at else None
        return end if end and end > datetime.now(UTC) else None

    def hold(self, cases: int) -> None:
        held = {"held_runs": self.held_runs + 1, "held_cases": self.held_cases + cases}
        self._file.write(orjson.dumps({"sent_at": self._sent_at, **held}))

    def start(self) -> None:
        self._file.write(orjson.dumps({"sent_at": datetime.now(UTC)}))
