"""Trying a saved judge on a stored run's cases, side by side with another version."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from judge_core.analysis.document import Document, Table
from judge_core.analysis.report import TOP
from judge_core.analysis.wording import command, count, some
from judge_core.authoring.catalog import with_judges
from judge_core.authoring.use import is_use, without_target
from judge_core.bundled import read_sql
from judge_core.errors import UsageError
from judge_core.judges.base import SELECTION
from judge_core.judges.selection import split_reference
from judge_core.run.driver import Steps, execute
from judge_core.run.options import Options
from judge_core.run.progress import Display
from judge_core.store.baselines import TRIAL_SUFFIX, resolve
from judge_core.store.queries import Queries
from judge_core.store.records import Run
from judge_core.store.schema import OVERALL
from judge_core.store.store import Store
from judge_core.store.versions import Version
from judge_core.suite.load import WrittenSuite
from judge_core.suite.spec import Suite


def trial_suite(written: WrittenSuite, store: Store, versions: Mapping[str, Version]) -> Suite:
    """These versions of one judge, on the cases that the suite gives that judge.

    It has a name of its own, so its runs are no part of the suite's history.
    """
    usual = _place_of(written, next(iter(versions.values())).name)
    selection = {key: value for key, value in usual.items() if key in SELECTION}
    judges = _awaited(written, usual) | {name: {"use": str(it), **selection} for name, it in versions.items()}
    return with_judges(written, store, judges, name=f"{written.given['name']}{TRIAL_SUFFIX}")


def try_version(
    written: WrittenSuite,
    store: Store,
    old: Version,
    new: Version,
    run: str | None = None,
    *,
    limit: int | None = None,
    max_cost: float | None = None,
    top: int | None = None,
    displays: Sequence[Display] = (),
) -> Document:
    """Judge a run's cases (by default the suite's newest) with both. Stored replies are reused, and new ones kept."""
    if str(old) == str(new):
        raise UsageError(f"{new} would be compared with itself. Save a new version first, or give --against.")
    names = f"{old.name} (old)", f"{new.name} (new)"
    suite = trial_suite(written, store, {names[1]: new, names[0]: old})
    source = stored_run(written, store, run)
    # The stored outputs are the ones to judge. A limit marks the run as one that cannot be accepted as a baseline.
    options = Options(f"run:{source.run_id}", limit=source.cases if limit is None else limit, max_cost=max_cost)
    trial = execute(without_target(suite), options, store, Steps(), displays).run
    with Queries(store, run=trial.run_id, old_judge=names[0], new_judge=names[1], top=top or TOP) as queries:
        agreement, changed = (
            queries.connection.sql(read_sql(f"authoring/{name}")).pl() for name in ("agreement", "changed")
        )
    overall = next(agreement.filter(criterion=OVERALL).iter_rows(named=True), None)
    labels = {judge.name: judge.version for judge in trial.judges}
    judged = overall and overall["paired"] >= suite.gate.min_coverage * overall["cases"]
    return Document(
        f"{new} against {old}, on the cases of {source.run_id}",
        _headline(old, new, overall),
        None if judged else "undecided",
        {"old": labels[names[0]], "new": labels[names[1]], "cases_of": source.run_id, "run_id": trial.run_id},
        list(_notes(store, old, new, trial, names[1], overall)),
        [
            Table(
                "agreement",
                "Agreement",
                agreement,
                columns=(
                    *("criterion", "paired", "agreement", "newly_failing", "newly_passing"),
                    *("old_pass_rate", "new_pass_rate", "old_mean", "new_mean"),
                ),
                shares=("agreement", "old_pass_rate", "new_pass_rate"),
            ),
            Table(
                "changed",
                "Changed verdicts",
                changed,
                columns=("case_id", "old_verdict", "new_verdict", "output", "old_reason", "new_reason"),
                limit=top or 5,
                total=overall["changed"] if overall else 0,
            ),
        ],
    )


def _headline(old: Version, new: Version, overall: dict[str, Any] | None) -> str:
    if not overall or not overall["paired"]:
        return "No case was judged by both versions."
    paired, changed = count(overall["paired"], "case"), overall["changed"]
    if not changed:
        return f"{new} gives the same verdict as {old} on all {paired} that both judged."
    sentence = f"{new} gives another verdict than {old} on {changed:,} of {paired}"
    if overall["newly_failing"] or overall["newly_passing"]:
        return f"{sentence}: {overall['newly_failing']:,} now failing and {overall['newly_passing']:,} now passing."
    return f"{sentence}."


def _notes(
    store: Store, old: Version, new: Version, trial: Run, judge: str, overall: dict[str, Any] | None
) -> Iterator[str]:
    if overall and overall["paired"] < overall["cases"]:
        yield (
            f"Left out, as invalid or judged by a fallback: {overall['old_unjudged']:,} of {old}'s cases and "
            f"{overall['new_unjudged']:,} of {new}'s. See {command(store, 'report', trial.run_id)}."
        )
    if lone := sorted({it.name for it in old.criteria} ^ {it.name for it in new.criteria}):
        yield f"Only one of the versions has {some(lone)}."
    check = command(store, "calibrate", trial.run_id, "--judge", judge, "--labels", "LABELS")
    yield f"Agreement does not say which version is right. Read the changed cases, or use labels: {check}."
    yield f"To put it in production: {command(store, 'judge', 'promote', str(new))}."


def _place_of(written: WrittenSuite, name: str) -> Mapping[str, Any]:
    """The suite's judge that uses this saved judge, else its namesake."""
    users = (it for it in written.judges.values() if is_use(it) and str(it["use"]).partition("@")[0].strip() == name)
    found = next(users, written.judges.get(name))
    return found if isinstance(found, Mapping) else {}


def _awaited(written: WrittenSuite, judge: Mapping[str, Any]) -> dict[str, Any]:
    """The judges that its `when` names, and theirs."""
    found: dict[str, Any] = {}
    waiting = [judge]
    for each in waiting:
        when = each.get("when") if isinstance(each, Mapping) else None
        for reference in when if isinstance(when, Mapping) else ():
            if (name := split_reference(reference)[0]) in written.judges and name not in found:
                found[name] = written.judges[name]
                waiting.append(found[name])
    return found


def stored_run(written: WrittenSuite, store: Store, reference: str | None) -> Run:
    """The run with this id or tag, else the suite's newest."""
    if reference:
        return resolve(store, reference)
    suite = str(written.given["name"])
    with Queries(store) as queries:
        runs = queries.rows("runs/standing").filter(suite=suite, status="complete")
    if runs.is_empty():
        raise UsageError(f"The suite {suite} has no finished run in {store.root}. Run it first, or give --run.")
    # A full run comes before any --limit trial.
    return store.run(runs.sort(pl.col("case_limit").is_null(), "started_at")["run_id"][-1])
