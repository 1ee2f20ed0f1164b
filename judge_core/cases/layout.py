"""How a source's columns become those of a case frame."""

from collections.abc import Mapping, Sequence

import polars as pl

from judge_core.cases.fields import case_fields
from judge_core.cases.roles import FIELDS, frame_names


class Layout:
    """For a source with columns of these `names`, of which `roles` says which fill a role."""

    def __init__(self, names: Sequence[str], roles: Mapping[str, str], separator: str | None = None) -> None:
        self.names, self.roles, self.separator = names, roles, separator
        fields = {name for role, name in roles.items() if role in FIELDS}
        self.others = frame_names(name for name in names if name not in fields)
        """The columns that are no field of a case, each with its name in the frame."""

    def cases(self, raw: pl.DataFrame) -> pl.DataFrame:
        """The source's rows as a case frame, except that `id` and `__group` are null where a row has no id."""
        fields = case_fields(raw, self.roles, self.separator).with_columns(pl.col("id").alias("__group"))
        return fields.hstack([raw[name].alias(own) for name, own in self.others.items()])
