"""The suite's `incremental:` section."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from judge_core.settings import Settings


class Incremental(Settings):
    """Each run judges only the rows that no complete run of the suite has taken."""

    where: str | None = None
    """SQL over the case. Other rows are left out, and not stored."""
    sample: Annotated[float, Field(gt=0, le=1)] = 1
    """Take only this share of the rows. A row is in or out of the sample for good."""


true_or_settings = BeforeValidator(
    lambda given: ({} if given else None) if isinstance(given, bool) else given, bool | Incremental | None
)
