"""Which run a name stands for, and which run another is measured against."""

import uuid
from datetime import UTC, datetime

import orjson
import polars as pl

from judge_core.errors import UsageError
from judge_core.store.queries import Queries
from judge_core.store.records import Run
from judge_core.store.store import RUN_ID, Store

LATEST, PREVIOUS, PINNED = "latest", "previous", "pinned"
# Ends the suite name of a run that `judge try` made.
TRIAL_SUFFIX = " (trial)"
# How far back `previous` looks for the same cases under another address.
LOOK_BACK = 14


def resolve(store: Store, ref: str) -> Run:
    """The run with this id, the last to start but for `judge try`'s (`latest`), or the last to get this tag."""
    if _is_run(store, ref):
        return store.run(ref)
    if ref == PREVIOUS:
        raise UsageError("`previous` names a baseline, so it needs a run to precede: nightjudge compare previous RUN.")
    with Queries(store) as queries:
        if ref == LATEST:
            found = queries.rows("runs/standing").filter(~pl.col("suite").str.ends_with(TRIAL_SUFFIX))
            found = found.sort("started_at", descending=True)
        else:
            found = queries.rows("runs/tags").filter(tag=ref)
    if found.is_empty():
        raise _unknown(store, ref)
    return store.run(found["run_id"][0])


def resolve_pair(store: Store, base_ref: str, new_ref: str) -> tuple[Run, Run]:
    """Two runs to compare. The first name is read as a baseline of the second."""
    new = resolve(store, new_ref)
    base = store.run(base_ref) if _is_run(store, base_ref) else find_baseline(store, new, base_ref)
    if base is None:
        raise UsageError(f"No run of {new.suite} is {base_ref!r} to {new.run_id}. Name one from `nightjudge runs`.")
    return base, new


def find_baseline(store: Store, run: Run, ref: str) -> Run | None:
    """What `run` is compared with. None where `previous`, `pinned` or `latest` has no run yet, as on a first night."""
    if ref in (PREVIOUS, PINNED, LATEST) and not store.names("runs"):
        return None
    if ref == PREVIOUS and not _is_run(store, ref):
        return _previous(store, run)
    return _named(store, run.suite, ref, besides=run.run_id)


def check_baseline(store: Store, suite: str, ref: str) -> None:
    """Refuse, before anything is spent, a name that stands for no baseline."""
    if ref in (PREVIOUS, LATEST) or (ref == PINNED and not store.names("runs")):
        return
    # A suite's first night has nothing to pin. After it, a gate that compares with nothing would pass for ever.
    if _named(store, suite, ref, besides="") is None and (last := _named(store, suite, LATEST, besides="")):
        raise UsageError(f"No run of {suite} is pinned. Pin one first: nightjudge accept {last.run_id} --tag {PINNED}")


def accept(store: Store, run: Run, tag: str | None = None) -> str | None:
    """Make a run its suite's baseline. Returns the tag that moved: this one, else the one its gate compares with."""
    if run.status != "complete":
        raise UsageError(f"Run {run.run_id} is incomplete, so it cannot be a baseline. Run it again to finish it.")
    if run.case_limit is not None:
        raise UsageError(f"Run {run.run_id} is a --limit trial, so it cannot be a baseline. Accept a full run.")
    if tag is not None and not _is_tag(store, tag):
        raise UsageError(f"{tag!r} cannot be a tag, since it names a run. Choose another, such as {PINNED}.")
    if tag is None and (ref := _gate_baseline(run)) and _is_tag(store, ref):
        tag = ref
    store.create()
    row = {"run_id": run.run_id, "suite": run.suite, "tag": tag, "accepted_at": datetime.now(UTC)}
    store.write("accepted", uuid.uuid4().hex, [row])
    return tag


def tags_of(store: Store, run: Run) -> list[str]:
    """The tags that stand for this run now."""
    with Queries(store) as queries:
        return _holders(queries).filter(run_id=run.run_id)["tag"].to_list()


def protected(store: Store) -> set[str]:
    """The runs that a later run may need as its baseline."""
    with Queries(store) as queries:
        runs, holders = queries.rows("runs/standing"), _holders(queries)
    good = runs.drop_nulls("good_since")
    # A file that is written anew under another name each night would otherwise keep every run.
    reused = runs.filter(pl.len().over("suite", "dataset") > 1)
    latest = runs.sort("started_at", descending=True).unique("suite", keep="first")
    named = {_gate_baseline(store.run(run_id)) for run_id in latest["run_id"]}
    return {
        *holders["run_id"],
        *good.unique("suite", keep="first")["run_id"],
        *good.join(reused, on=["suite", "dataset"], how="semi", maintain_order="left").unique(
            ["suite", "dataset"], keep="first"
        )["run_id"],
        *(run_id for run_id in runs["run_id"] if run_id in named),
    }


def _previous(store: Store, run: Run) -> Run | None:
    with Queries(store, run=run.run_id) as queries:
        good = _others(queries, run.suite, run.run_id).drop_nulls("good_since")
        if run.finished_at:
            good = good.filter(pl.col("finished_at") <= run.finished_at)
        published = store.file("cases", run.run_id).exists()

        def shares_most_cases(other: str, cases: int) -> bool:
            size = run.cases if run.case_limit else max(run.cases, cases)
            if not published or 2 * min(run.cases, cases) <= size or not store.file("cases", other).exists():
                return False
            share = queries.rows("runs/shared_cases", base=other, one_in=1 + run.cases // 20_000).item()
            return bool(2 * (share or 0) * run.cases > size)

        # Another file of the same cases may hold another system's outputs, so it comes second unless it was accepted.
        rows = good.select("run_id", "cases", "accepted", pl.col("dataset") == run.dataset).rows()
        for other, cases, accepted, same_address in rows:
            if same_address or (accepted and any(row[3] for row in rows) and shares_most_cases(other, cases)):
                return store.run(other)
        return next(
            (store.run(other) for other, cases, *_ in rows[:LOOK_BACK] if shares_most_cases(other, cases)), None
        )


def _named(store: Store, suite: str, ref: str, besides: str) -> Run | None:
    if _is_run(store, ref):
        if (run := store.run(ref)).status != "complete":
            raise UsageError(f"The baseline {ref} is incomplete. Finish it, or choose another from `nightjudge runs`.")
        return run
    with Queries(store) as queries:
        if ref == LATEST:
            found = (
                _others(queries, suite, besides)
                .filter(pl.col("case_limit").is_null())
                .sort("started_at", descending=True)
            )
        else:
            tagged = queries.rows("runs/tags").filter(pl.col("run_id") != besides, tag=ref)
            own = tagged.filter(suite=suite)
            found = own if ref == PINNED or not own.is_empty() else tagged
    if not found.is_empty():
        return store.run(found["run_id"][0])
    if ref in (LATEST, PINNED):
        return None
    raise _unknown(store, ref)


def _others(queries: Queries, suite: str, besides: str) -> pl.DataFrame:
    return queries.rows("runs/standing").filter(pl.col("run_id") != besides, suite=suite, status="complete")


def _holders(queries: Queries) -> pl.DataFrame:
    return queries.rows("runs/tags").unique(["suite", "tag"], keep="first", maintain_order=True)


def _gate_baseline(run: Run) -> str | None:
    ref: str | None = (orjson.loads(run.config).get("gate") or {}).get("baseline")
    return ref


def _is_run(store: Store, ref: str) -> bool:
    return bool(RUN_ID.fullmatch(ref)) and any(store.file(table, ref).exists() for table in ("runs", "starts"))


def _is_tag(store: Store, ref: str) -> bool:
    return ref not in (LATEST, PREVIOUS) and not _is_run(store, ref)


def _unknown(store: Store, ref: str) -> UsageError:
    if ref == LATEST:
        return UsageError(f"There are no runs in {store.root} yet. Run a suite first, or give --store.")
    return UsageError(f"There is no run or tag {ref!r} in {store.root}. `nightjudge runs` lists them.")
