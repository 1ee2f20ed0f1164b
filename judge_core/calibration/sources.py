"""People's labels as they were typed, from a column of the run's cases or from a file."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import orjson
import polars as pl

from judge_core.analysis.wording import count, some
from judge_core.calibration.sheet import KEY, LABEL, own_columns
from judge_core.calibration.subject import Subject, query
from judge_core.cases import dtypes
from judge_core.cases.files import READERS
from judge_core.cases.formats.cell_types import NO_VALUE
from judge_core.cases.roles import USUAL_NAMES, Columns, listed, plain, spelled_like
from judge_core.cases.sources import read_table
from judge_core.errors import UsageError
from judge_core.store.queries import Queries

_LABEL_NAMES = ("labels", "human_label", "human", "rating")


class Given(NamedTuple):
    source: str
    rows: pl.DataFrame
    """`case_id` and `given`, the label as text, once for each case that has one."""


def read_labels(subject: Subject, queries: Queries, labels: Any, column: str | None, answers: Iterable[str]) -> Given:
    """`labels` is a column's name, a file or a table in memory; `column` says where a file has the labels.

    A word such as `none` is no label, unless it is one of the criterion's choices or of the judge's `answers`.
    """
    names = query(queries, "columns")["name"].to_list()
    if isinstance(labels, str) and (stored := _stored_column(subject, labels, names)):
        queries.set(column=stored)
        source, rows = labels, query(queries, "column")
    elif isinstance(labels, str) and not ("/" in labels or labels.lower().endswith(tuple(READERS)) or _exists(labels)):
        has = f"Its cases have {listed(names)}" if names else "Its cases have no columns of your own"
        raise UsageError(f"{labels!r} is no file, and no column of run {subject.run.run_id}. {has}.")
    else:
        source = os.fspath(labels) if isinstance(labels, str | os.PathLike) else "the table"
        rows = _from_table(subject, queries, read_table(labels), source, column)
    rows = rows.with_columns(pl.col("given").str.strip_chars())
    choices = {it.lower() for it in [*subject.criterion.labels, *answers]}
    rows = rows.filter(~pl.col("given").str.to_lowercase().is_in([it for it in NO_VALUE if it not in choices]))
    if rows.is_empty():
        raise UsageError(f"There are no labels in {source}. Fill some in, and save it.")
    return Given(source, rows)


def _exists(path: str) -> bool:
    return len(path) < 255 and Path(path).exists()


def _stored_column(subject: Subject, name: str, names: Sequence[str]) -> str | None:
    """A column that filled a role is stored under the role's name."""
    if found := spelled_like(name, names):
        return found[0]
    columns = Columns(**orjson.loads(subject.run.config).get("columns", {}))
    roles = ("expected", "expected_verdict")
    return next((role for role in roles if plain(name) in {plain(role), *columns.candidates([role])}), None)


def _from_table(
    subject: Subject, queries: Queries, table: pl.DataFrame, source: str, column: str | None
) -> pl.DataFrame:
    def text(name: str) -> pl.Expr:
        return dtypes.as_text(dtypes.column(name), table.schema[name]).str.strip_chars()

    keys = spelled_like(KEY, table.columns)
    ids = keys or [it for name in " ".join(USUAL_NAMES["id"]).split() for it in spelled_like(name, table.columns)]
    if not ids:
        raise UsageError(
            f"{source} does not say which case each label is for: it has {listed(table.columns)}. "
            "Add a column `id`, or start from `nightjudge sheet`."
        )
    label = _label_column(subject, [name for name in table.columns if name != ids[0]], source, column)
    rows = table.select(key=text(ids[0]), given=text(label)).filter(pl.col("given") != "")
    if rows["key"].fill_null("").eq("").any():
        raise UsageError(f"A row of {source} has a label but nothing under {ids[0]!r}. Fill that in, or drop the row.")
    if not keys:
        return rows.rename({"key": "case_id"})
    queries.set(shown=own_columns(subject))
    rows = query(queries, "keyed", sheet=rows)
    if changed := rows.filter("changed")["case_id"].sort().to_list():
        raise UsageError(
            f"{source} was made from other text than run {subject.run.run_id} judged, in "
            f"{count(len(changed), 'case')} ({some(changed)}). Name the run and judge that the sheet came from."
        )
    return rows.select(pl.coalesce("case_id", "key"), "given")


def _label_column(subject: Subject, names: Sequence[str], source: str, column: str | None) -> str:
    criterion = subject.criterion.name
    for wanted in [column] if column else [LABEL, criterion, f"human_{criterion}", *_LABEL_NAMES]:
        if found := spelled_like(wanted, names):
            return found[0]
    if not names:
        raise UsageError(f"{source} has ids and nothing else. Add a column `{LABEL}`.")
    if len(names) == 1 and not column:
        return names[0]
    problem = f"{source} has no column {column!r}" if column else f"Cannot tell which column of {source} has the labels"
    raise UsageError(f"{problem}. Give --column with one of {listed(names)}.")
