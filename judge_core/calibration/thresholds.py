"""A cascade's thresholds in the store, under the hash of the judge that they were found for."""

import logging
from datetime import UTC, datetime

import polars as pl

from judge_core.judges.cascade import Cascade, Thresholds
from judge_core.store.store import Store
from judge_core.suite.spec import Suite

log = logging.getLogger(__name__)


def save_thresholds(store: Store, found: Thresholds, run_id: str, against: str | None) -> None:
    about = {"judge_hash": found.judge_hash, "target": found.target, "run_id": run_id, "against": against}
    about |= {"saved_at": datetime.now(UTC)}
    store.create()
    rows = [about | {"label": label, "confidence": least} for label, least in found.confidence.items()]
    store.write("thresholds", found.judge_hash, rows)


def with_thresholds(suite: Suite, store: Store) -> Suite:
    """The suite with each cascade's thresholds in it, so that its hashes, its record and its workers have them."""
    cascades = {name: judge for name, judge in suite.judges.items() if isinstance(judge, Cascade)}
    for name, judge in cascades.items():
        own = judge.bare_hash(suite.model)
        if judge.thresholds and judge.thresholds.judge_hash == own:
            continue
        if judge.thresholds:
            log.warning("The thresholds written for %s belong to another version of it, and are not used.", name)
        cascades[name] = judge.changed(thresholds=_saved(store, own))
    return suite.changed(judges=suite.judges | cascades) if cascades else suite


def _saved(store: Store, judge_hash: str) -> Thresholds | None:
    file = store.file("thresholds", judge_hash)
    if not file.exists() or (rows := pl.read_parquet(file.read())).is_empty():
        return None
    confidence = dict(rows["label", "confidence"].iter_rows())
    return Thresholds(judge_hash=judge_hash, target=rows["target"][0], confidence=confidence)
