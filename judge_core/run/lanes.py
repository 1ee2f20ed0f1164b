"""What a run's workers tell each other and the progress bar, through a small file each in the store.

A lane is one worker's part of the shards. A run with one worker has one lane. A lane whose worker dies is started
again, and each start has a status of its own.
"""

import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field

import orjson

from judge_core.location import Location
from judge_core.run.plan import Plan
from judge_core.store.work import Staging

_SILENCE_SECONDS = 10


@dataclass
class LaneStatus:
    done: int = 0
    invalid: int = 0
    tokens: int = 0
    finished: bool = False
    lane: int = 0
    start: int = 0
    """How many workers have had this lane before."""
    spent: float = 0.0
    """Dollars that count against the cap."""
    claimed: float = 0.0
    """The most that it may have spent by its next report, which is what counts if it dies."""
    retired: dict[str, list[str]] = field(default_factory=dict)
    """By quota, the kind and message of the fault that put a model out of the run."""
    proven: list[str] = field(default_factory=list)
    """The quotas whose models have answered."""
    at: float = 0.0

    @property
    def is_active(self) -> bool:
        return not self.finished and time.time() - self.at < _SILENCE_SECONDS


def lane_count(plan: Plan) -> int:
    """One for each worker, but every lane needs a shard, and a call's room under each stated `concurrency`."""
    ceilings = [spec.concurrency for spec in plan.suite.models_in_use().values() if spec.concurrency]
    return min(plan.options.workers, len(plan.shards.parts), *ceilings)


def write_status(staging: Staging, status: LaneStatus) -> None:
    status.at = time.time()
    file = staging.folder / "lanes" / f"{status.lane}-{status.start}.json"
    file.write(orjson.dumps(asdict(status)), durable=False)


def read_statuses(staging: Staging) -> list[LaneStatus]:
    """Of every start of every lane. A start that a later one has replaced is finished, with its whole claim spent."""
    statuses = [LaneStatus(**orjson.loads(file.read())) for file in (staging.folder / "lanes").children(".json")]
    latest = {status.lane: status for status in sorted(statuses, key=lambda status: status.start)}
    for status in statuses:
        if status is not latest[status.lane]:
            status.finished, status.spent, status.done, status.invalid = True, status.claimed, 0, 0
    return statuses


def ask_to_stop(staging: Staging) -> None:
    with suppress(OSError):  # then they stop when the command has gone
        _stop_file(staging).write(b"", durable=False)


def asked_to_stop(staging: Staging) -> bool:
    return _stop_file(staging).exists()


def _stop_file(staging: Staging) -> Location:
    return staging.folder / "stop"
