"""A tick: one run of an incremental suite. It has the suite to itself, and its rows are taken when it is complete."""

import os
from collections.abc import Iterator

import numpy as np
import polars as pl

from judge_core.analysis.wording import count
from judge_core.errors import UsageError
from judge_core.hashing import content_hash
from judge_core.location import Location
from judge_core.run.new_rows import FILE, KEY, NewRows
from judge_core.run.options import Options
from judge_core.store import work
from judge_core.store.journal import read_journal
from judge_core.store.records import Run
from judge_core.store.store import Store
from judge_core.store.taken import State, Taken
from judge_core.suite.spec import Suite

MOST_FAILURES = 5
"""How many runs a row may fail in, while other rows are judged, before it is left invalid."""
_PASSING_ERRORS = (
    *("timeout", "server_error", "unavailable", "unreachable", "connection_lost", "rate_limited"),
    *("quota_spent", "out_of_credit", "model_gone", "exception", "target_failed"),
)
_KEYS, _STATE = "keys", "taken.json"


def begin(suite: Suite, options: Options, attempt: work.Attempt) -> bool:
    """Claim the suite until the attempt ends. False if another tick has it. A trial needs no claim."""
    if options.baseline:
        raise UsageError(
            "An incremental run has no cases in common with another, so it cannot have a baseline. "
            "Drop --baseline, and gate on `min_pass_rate` or `min_score`."
        )
    if options.limit is not None:
        return True
    store, claim = attempt.store, f"tick-{content_hash(suite.name)}"
    with work.store_lock(store):
        if work.is_running(store, claim):
            return False
        attempt.claim(claim)
    Taken(store, suite.name).settle()
    return True


def open_new_rows(source: object, suite: Suite, options: Options, store: Store) -> NewRows:
    assert suite.incremental
    if not isinstance(source, str | os.PathLike) or str(source).startswith("run:"):
        raise UsageError("An incremental suite reads files. Give it a folder, a pattern or a file as its dataset.")
    return NewRows(Location.of(source), suite.columns, suite.incremental, Taken(store, suite.name), options.limit)


def batches(rows: NewRows, staging: work.Staging, max_rows: int, max_bytes: int) -> Iterator[pl.DataFrame]:
    """The new rows as plain case frames. Reading them to the end stages what `pass_over` and `propose` need."""
    for number, cases in enumerate(rows.batches(max_rows, max_bytes)):
        staging.write(_KEYS, number, cases.select("id", KEY, FILE))
        yield cases.drop(KEY, FILE)
    (staging.folder / _STATE).write(rows.state().model_dump_json().encode(), durable=False)


def pass_over(store: Store, suite: str, staging: work.Staging) -> None:
    """For a tick that found no rows: the files that it read need not be read again."""
    taken = Taken(store, suite)
    if taken.unfinished:  # its rows have gone from the dataset, and the others were held back for them
        taken.withdraw()
    elif (state := _staged_state(staging)) != taken.state():
        taken.save(state)


def propose(store: Store, run: Run, staging: work.Staging) -> list[str]:
    """Record which rows the run takes when it is complete. Gives notes for its report."""
    taken, state = Taken(store, run.suite), _staged_state(staging)
    answered = {
        judge
        for calls in read_journal(work.journal_of(store, run.work_id))
        for judge in calls.filter(status="ok")["judge"].unique()
    }
    keys, failures, unread, given_up = [], {}, set(), 0
    for shard in staging.shards(_KEYS):
        rows = staging.read(_KEYS, shard)
        keys.append(rows[KEY].to_numpy())
        for key, file, counts in _failed(rows, staging.read("scores", shard), answered).iter_rows():
            if (failed := state.failures.get(key, 0) + counts) < MOST_FAILURES:
                failures[key] = failed
                unread.add(file)
            else:
                given_up += 1
    files = taken.state().files if taken.unfinished else state.files  # which held the newer rows back
    read = {path: stamp for path, stamp in files.items() if path not in unread}
    taken.propose(run, np.concatenate(keys), State(files=read, failures=failures, columns=state.columns))
    notes = {
        f"The next run tries again the {count(len(failures), 'row')} that failed for a passing reason.": len(failures),
        f"No run will try again the {count(given_up, 'row')} that failed in {MOST_FAILURES} runs.": given_up,
    }
    return [note for note, number in notes.items() if number]


def _failed(rows: pl.DataFrame, scores: pl.DataFrame, answered: set[str]) -> pl.DataFrame:
    """The rows to try again, and whether this failure counts. In an outage it says nothing of the row."""
    failed = scores.filter(pl.col("error").is_in(_PASSING_ERRORS))
    counted = failed.group_by(id="case_id").agg(counts=pl.col("judge").is_in(list(answered)).all())
    return rows.join(counted, on="id").select(KEY, FILE, "counts")


def _staged_state(staging: work.Staging) -> State:
    return State.model_validate_json((staging.folder / _STATE).read())
