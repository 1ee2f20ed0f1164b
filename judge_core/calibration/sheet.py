"""A random sample of a run's cases, as a sheet for people to label."""

import os

import orjson
import polars as pl

from judge_core.analysis.document import Document
from judge_core.analysis.render.spreadsheet import spreadsheet_csv
from judge_core.analysis.wording import command, count
from judge_core.calibration.subject import Subject, query
from judge_core.cases.roles import FIELDS, unused
from judge_core.errors import UsageError
from judge_core.judges.transcript import transcript
from judge_core.location import Location

KEY, LABEL = "nightjudge_key", "label"
SIZE = 200


def write_sheet(subject: Subject, where: str | os.PathLike[str], size: int = SIZE) -> Document:
    """The same cases every time, and a larger sample begins with a smaller one. It shows none of the verdicts."""
    file = Location.of(where)
    if not file.name.lower().endswith(".csv"):
        raise UsageError(f"A sheet is a CSV file, which any spreadsheet opens. Give a name that ends in .csv: {file}.")
    if file.exists():
        raise UsageError(f"{file} exists and may hold labels, so it is left as it is. Give another name.")
    with subject.queries() as queries:
        queries.set(size=size, shown=own_columns(subject))
        cases = query(queries, "sample")
    if cases.is_empty():
        raise UsageError(f"{subject.name} judged no case of run {subject.run.run_id}, so there is nothing to label.")
    try:
        file.write(spreadsheet_csv(_sheet(subject, cases)).encode("utf-8-sig"))  # or Excel misreads UTF-8
    except OSError as error:
        raise UsageError(f"Cannot write {file}: {error}. Give another place.") from None
    names = ("--judge", subject.judge.name, "--criterion", subject.criterion.name)
    then = command(subject.store, "calibrate", subject.run.run_id, *names, "--labels", os.fspath(where))
    return Document(
        f"{subject.run.suite}: a sheet for {subject.name}",
        f"Wrote {count(len(cases), 'case')} of run {subject.run.run_id} to {file}.",
        facts={"run_id": subject.run.run_id, "cases": len(cases), "file": str(file)},
        notes=[f"Fill in the column {LABEL} from the top, skipping no rows, then run {then}."],
    )


def own_columns(subject: Subject) -> list[str]:
    """The user's columns that the judge reads. The others may hold a verdict, so the sheet leaves them out."""
    return sorted(set(subject.settings.needs() if subject.settings else []) - set(FIELDS))


def _sheet(subject: Subject, cases: pl.DataFrame) -> pl.DataFrame:
    texts = cases.select(
        "input",
        pl.Series("messages", [_conversation(it) for it in cases["messages"]], pl.String),
        pl.col("context").list.join("\n\n"),
        "expected",
        "output",
    )
    shown = [column for column in texts if column.null_count() < len(column)]
    metadata, taken = [orjson.loads(it) for it in cases["metadata"]], {"case_id", "asked", LABEL, KEY}
    for name in own_columns(subject):
        if any(values := [_text(it.get(name)) for it in metadata]):
            shown.append(pl.Series(unused(name, taken), values, pl.String))
    blank = pl.lit(None, pl.String).alias(LABEL)
    return cases.select("case_id", *shown, pl.lit(_question(subject)).alias("asked"), blank, pl.col("key").alias(KEY))


def _conversation(messages: str | None) -> str | None:
    try:
        return messages and transcript(messages)
    except ValueError:
        return messages


def _text(value: object) -> str | None:
    return value if isinstance(value, str | None) else orjson.dumps(value).decode()


def _question(subject: Subject) -> str:
    info = subject.criterion
    if subject.definition:
        return subject.definition.prompt(info.name).removeprefix("- ")
    answers = f"{info.low:g}-{info.high:g}" if info.scale == "likert" else ", ".join(info.labels) or "pass or fail"
    return f"{subject.name} ({answers})"
