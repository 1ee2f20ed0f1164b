"""The suite's `gate:` section."""

from typing import Annotated

from pydantic import Field

from judge_core.settings import Settings

Share = Annotated[float, Field(ge=0, le=1)]


class Gate(Settings):
    min_coverage: Share = 0.95
    """The least share of each judge's cases that must have been judged; under it the run is undecided."""
    min_score: Share | dict[str, Share] | None = None
    """A floor on the mean score: one number for every judge's `overall`, or by `judge` or `judge.criterion`."""
    min_pass_rate: Share | dict[str, Share] | None = None
    """A floor on the pass rate, in the same forms as `min_score`."""
    tolerance: Share = 0.0
    """A drop in the mean score no larger than this is not a regression."""
    alpha: Annotated[float, Field(gt=0, lt=1)] = 0.05
    """The accepted chance of a false alarm on a night with no real change."""
    cluster: str | None = None
    """A column whose value is shared by cases that are not independent."""
    baseline: str | None = None
    """What to compare with when the command gives no --baseline."""
