"""What a run's report says of calibration and cascades. A run with neither costs one look into a folder."""

from collections.abc import Mapping
from typing import Any

import orjson
import polars as pl

from judge_core.analysis.document import Table
from judge_core.analysis.wording import command
from judge_core.bundled import read_sql
from judge_core.calibration.search import at_most
from judge_core.hashing import content_hash
from judge_core.store.queries import Queries
from judge_core.store.records import Run
from judge_core.store.schema import TABLES
from judge_core.store.store import Store

PASS_RATE = "pass rate"
_SURE = 0.95


def save_calibration(store: Store, row: Mapping[str, Any]) -> None:
    name = f"{row['run_id']}={content_hash([row['judge'], row['criterion']])[:16]}"
    store.write("calibrations", name, [{column: row[column] for column in TABLES["calibrations"].names}])


def trust(queries: Queries, store: Store, run: Run) -> tuple[list[Table], list[str]]:
    """The tables `corrected` and `cascade`, where the run has them, and the notes that go with them."""
    tables, notes = [], []
    if any(name.startswith(f"{run.run_id}=") for name in store.names("calibrations")):
        rows = queries.connection.sql(read_sql("calibration/corrected")).pl()
        shares = ("uncorrected", "corrected") if (rows["measure"] == PASS_RATE).all() else ()
        tables.append(Table("corrected", "Corrected with people's labels", rows, shares=shares))
    if any(judge.kind == "cascade" for judge in run.judges):
        rows = _audits(queries, run)
        about = "Disagreement is the audit's estimate of the share of all cases that the full judge answers otherwise."
        shown = ("judge", "cases", "accepted_share", "audited", "disagreed", "disagreement", "target", "drifted")
        rates = ("accepted_share", "disagreement", "target")
        tables.append(Table("cascade", "Cascades", rows, about if rows["audited"].sum() else "", shown, shares=rates))
        notes = [note for row in rows.iter_rows(named=True) if (note := _advice(store, run, row))]
    return tables, notes


def _audits(queries: Queries, run: Run) -> pl.DataFrame:
    rows: pl.DataFrame = queries.connection.sql(read_sql("calibration/audits")).pl()
    judges = orjson.loads(run.config)["judges"]
    rows = rows.filter(pl.col("judge").is_in([judge.name for judge in run.judges if judge.kind == "cascade"]))
    targets = [judges[name].get("thresholds", {}).get("target") for name in rows["judge"]]
    rows = rows.with_columns(target=pl.Series(targets, dtype=pl.Float64))
    return rows.with_columns(drifted=pl.Series([_has_drifted(row) for row in rows.to_dicts()], dtype=pl.Boolean))


def _has_drifted(row: Mapping[str, Any]) -> bool | None:
    """Whether the audit found more disagreement than the target can explain."""
    if not row["audited"]:
        return None
    allowed = row["target"] / row["accepted_share"]
    return bool(row["disagreed"] and allowed < 1 and at_most(row["audited"], allowed)[row["disagreed"] - 1] > _SURE)


def _advice(store: Store, run: Run, row: Mapping[str, Any]) -> str | None:
    if row["target"] is None:
        backtest = command(store, "backtest", run.run_id, "--judge", row["judge"])
        return f"{row['judge']} has no thresholds, so its full judge took every case. {backtest} looks for some."
    if row["drifted"]:
        return (
            f"{row['judge']} has drifted: its full judge disagreed with {row['disagreed']:,} of {row['audited']:,} "
            f"audited cases, too many for the target of {row['target']:.1%}. Run it once with `audit: 1`, "
            "and backtest that run."
        )
    return None
