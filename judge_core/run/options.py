"""How one run differs from the suite's usual one."""

from dataclasses import dataclass, field
from typing import Any

from judge_core.errors import UsageError


@dataclass(frozen=True)
class Options:
    dataset: Any = None
    """Instead of the suite's: an address, or a polars, pandas or Arrow table, or a list of dicts."""
    run_id: str | None = None
    baseline: str | None = None
    """A run id, a tag or `previous`."""
    tags: list[str] = field(default_factory=list)
    fresh: bool = False
    """Ask again instead of using other runs' replies."""
    limit: int | None = None
    """Judge only the first cases. Such a trial is never a baseline."""
    max_cost: float | None = None
    """The most US dollars that this command may spend."""
    workers: int = 1

    def __post_init__(self) -> None:
        if self.max_cost is not None and not self.max_cost >= 0:
            raise UsageError(f"The cost cap is {self.max_cost}. Give US dollars, 0 or more.")
        if self.workers < 1:
            raise UsageError(f"There cannot be {self.workers} workers. Give 1 or more.")
