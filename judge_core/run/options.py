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
    batch: bool = False
    """Send the requests through the provider's Batch API: half the price, and up to a day's wait."""
    dask: str | None = None
    """The address of a Dask scheduler. With `workers` left at 1, each of the cluster's workers gets a lane."""

    def __post_init__(self) -> None:
        if self.max_cost is not None and not self.max_cost >= 0:
            raise UsageError(f"The cost cap is {self.max_cost}. Give US dollars, 0 or more.")
        if self.workers < 1:
            raise UsageError(f"There cannot be {self.workers} workers. Give 1 or more.")
        if self.batch and self.uses_workers:
            raise UsageError("With --batch the provider does the work. Leave out --workers and --dask.")

    @property
    def uses_workers(self) -> bool:
        return self.workers > 1 or bool(self.dask)
