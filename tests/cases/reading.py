"""Shared by the tests of reading."""

import datetime as dt
import json
from decimal import Decimal

import polars as pl
import xlsxwriter

from judge_core.cases.dataset import Dataset
from judge_core.cases.roles import Columns


def read(source, **columns):
    return pl.concat(Dataset(source, Columns(**columns)).batches(1000, 1 << 20))


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd hh:mm", "in_memory": True}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return path


def every_type():
    """Two rows with a column of each type that a table can bring; the second is all null."""
    values = {
        "score": (0.1 + 0.2, pl.Float64),
        "run_id": ("theirs", pl.String),
        "metadata": ({"a": 1, "raw": b"\x00", "tags": ["x"]}, None),
        "small": (0.1, pl.Float32),
        "big": (2**64 - 1, pl.UInt64),
        "flag": (True, pl.Boolean),
        "price": (Decimal("1.20"), pl.Decimal(10, 2)),
        "day": (dt.date(2026, 1, 31), pl.Date),
        "at": (dt.datetime(2026, 1, 31, 9, 30, 0, 5, dt.UTC), pl.Datetime("ns", "Europe/Paris")),
        "local": (dt.datetime(2026, 1, 31, 9, 30), pl.Datetime("ms")),
        "clock": (dt.time(9, 30), pl.Time),
        "took": (dt.timedelta(seconds=90), pl.Duration("us")),
        "raw": (b"\xff\x00", pl.Binary),
        "kind": ("b", pl.Categorical),
        "level": ("high", pl.Enum(["low", "high"])),
        "vector": ([1.5, 2.5], pl.Array(pl.Float32, 2)),
        "steps": ([{"name": "look", "took": dt.timedelta(1)}], None),
        "headers": ({"k": "v"}, pl.Map(pl.String, pl.String)),
        "counts": ({1: b"one"}, pl.Map(pl.Int64, pl.Binary)),
        'a "b".c': ("odd name", pl.String),
        "^q.*$": ("like a pattern", pl.String),
        "*": ("star", pl.String),
    }
    columns = [pl.Series(name, [value, None], dtype) for name, (value, dtype) in values.items()]
    return pl.DataFrame([pl.Series("input", ["one", "two"]), *columns])
