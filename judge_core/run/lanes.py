"""What a run's workers tell each other and the progress bar, through a small file each in the store.

A lane is one worker's part of the shards. A run with one worker has one lane.
"""

import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field

import orjson

from judge_core.store.work import Staging

_SILENCE_SECONDS = 10


@dataclass
class LaneStatus:
    done: int = 0
    invalid: int = 0
    tokens: int = 0
    finished: bool = False
    spent: float = 0.0
    """Dollars that count against the cap."""
    committed: float = 0.0
    """The most that it may have spent by its next report, which is what counts if it dies."""
    retired: dict[str, list[str]] = field(default_factory=dict)
    """By quota, the kind and message of the fault that put a model out of the run."""
    at: float = 0.0

    @property
    def is_active(self) -> bool:
        return not self.finished and time.time() - self.at < _SILENCE_SECONDS


def write_status(staging: Staging, lane: int, status: LaneStatus) -> None:
    status.at = time.time()
    (staging.folder / "lanes" / f"{lane}.json").write(orjson.dumps(asdict(status)), durable=False)


def read_statuses(staging: Staging) -> dict[int, LaneStatus]:
    statuses = {}
    for file in (staging.folder / "lanes").children(".json"):
        with suppress(FileNotFoundError):
            statuses[int(file.name.removesuffix(".json"))] = LaneStatus(**orjson.loads(file.read()))
    return statuses
