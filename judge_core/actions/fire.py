"""Firing a run's actions, before it is recorded as complete: a run that is cut off here is resumed, and fires the rest.

A digest is recorded as `unknown` just before it is sent. If the run dies before it learns more, the digest is reported
and not sent again.
"""

import logging
from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from judge_core.actions import digest, notify
from judge_core.actions.collect import Collection
from judge_core.actions.deliveries import ADDED, FAILED, HELD, SENT, UNKNOWN, Cooldown, Deliveries, Delivery
from judge_core.actions.digest import Digest
from judge_core.actions.matching import condition, matching
from judge_core.actions.spec import Action
from judge_core.analysis.document import Document, Table
from judge_core.analysis.wording import command, count
from judge_core.durations import duration
from judge_core.errors import UsageError
from judge_core.run.plan import Plan
from judge_core.run.shards import with_aliases
from judge_core.store.records import Run
from judge_core.store.work import store_lock

log = logging.getLogger(__name__)

_CASES, _STOPPED = "cases", "stopped"
_CUT_OFF = "The run was cut off while sending it, so it may not have arrived. It is not sent again."
_COLUMNS = {"action": pl.String, "target": pl.String, "status": pl.String, "cases": pl.Int64, "message": pl.String}


def fire(plan: Plan, run: Run, report: Document) -> None:
    """Fire on the results and the verdict of `run`, and add to its report what was done."""
    if not plan.suite.actions:
        return
    if run.case_limit is not None:
        report.notes.append("A --limit trial fires no actions.")
        return
    firing = _Firing(plan, run)
    for name, action in plan.suite.actions.items():
        if action.judge:
            try:
                firing.on_cases(name, action)
            except UsageError as error:  # SQL that ran on no rows, and fails on these
                firing.deliveries.record(Delivery(name, _CASES, "its condition"), FAILED, None, str(error))
        elif run.verdict in action.gate:
            outcome = {"pass": "passed", "fail": "failed"}.get(str(run.verdict), "is undecided")
            firing.on_gate(name, action, str(run.verdict), f"the gate {outcome}", run.note or "")
    rows = list(firing.deliveries.rows.values())
    report.tables.append(Table("actions", "Actions", pl.DataFrame(rows, _COLUMNS)))
    report.notes.extend(firing.troubles())


def fire_on_stop(plan: Plan, why: str) -> None:
    """Tell those who wait for `undecided` that there is no verdict. A run that stops again does not tell them again."""
    actions = {name: action for name, action in plan.suite.actions.items() if "undecided" in action.gate}
    if actions and plan.run.case_limit is None:
        firing = _Firing(plan, plan.run)
        for name, action in actions.items():
            firing.on_gate(name, action, _STOPPED, "the run stopped early", why)
        for trouble in firing.troubles():
            log.warning("%s", trouble)


class _Firing:
    def __init__(self, plan: Plan, run: Run) -> None:
        self._plan, self._store, self._run = plan, plan.store, run
        self.deliveries = Deliveries(plan.store, run)

    def on_gate(self, name: str, action: Action, event: str, what: str, why: str) -> None:
        summary = f"Run {self._run.run_id}: {what}. {digest.inert(why, 600)}"
        message = self._digest(name, what, summary)
        if event == _STOPPED:
            message = replace(message, closing="Any replies are saved, and the same command carries on from here.")
        self._notify(name, action, event, message, None)

    def on_cases(self, name: str, action: Action) -> None:
        total, lowest = 0, list[pl.DataFrame]()
        for cases, results in self._matches(action):
            total += len(cases)
            shown = pl.concat([*lowest, cases.select("id", "input", "output").hstack(results)])
            lowest = [shown.sort("score", nulls_last=True, maintain_order=True).head(digest.EXAMPLES)]
        if total < action.min_count:
            return
        run, matched = self._run, count(total, "case")
        summary = f"Run {run.run_id}: {matched} where {action.judge} has {' '.join(condition(action).split())}."
        message = replace(self._digest(name, matched, summary), examples=digest.examples(lowest[0].to_dicts()))
        self._notify(name, action, _CASES, message, total)
        if action.add_to_dataset:
            self._collect(Delivery(name, _CASES, action.add_to_dataset), action, total)

    def troubles(self) -> list[str]:
        return [
            f"The action {it.action} {'failed' if row['status'] == FAILED else 'is in doubt'} for {it.target}. "
            f"{row['message']}"
            for it, row in self.deliveries.rows.items()
            if row["status"] in (FAILED, UNKNOWN)
        ]

    def _digest(self, name: str, what: str, summary: str) -> Digest:
        closing = f"To see more: {command(self._store, 'report', self._run.run_id).strip('`')}"
        return Digest(digest.title(self._run.suite, name, what), summary, closing)

    def _matches(self, action: Action) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
        """Shard by shard, the matching cases as they were judged, and their results."""
        suite, shards = self._plan.suite, self._plan.shards
        scope = suite.judges[str(action.judge).partition(".")[0]].scope
        for shard in (shard for shard in shards.parts if shard.scope == scope):
            cases = shards.read(shard)
            if suite.target:
                cases = cases.with_columns(
                    shards.staging.read("cases", shard.number).select(sorted(suite.target.makes))
                )
            scores = shards.staging.read("scores", shard.number)
            places, results = matching(action, with_aliases(cases, shards.aliases), scores)
            if len(places):
                yield cases[places], results

    def _notify(self, name: str, action: Action, event: str, message: Digest, cases: int | None) -> None:
        for delivery in (Delivery(name, event, variable) for variable in action.notify_env):
            if delivery not in self.deliveries.rows:
                self._send(delivery, action, message, cases)

    def _send(self, delivery: Delivery, action: Action, message: Digest, cases: int | None) -> None:
        record, cooldown = self.deliveries.record, Cooldown(self._store, self._run.suite, delivery)
        if action.cooldown and (until := cooldown.until(duration(action.cooldown))):
            record(delivery, HELD, cases, f"In its cooldown until {until:%Y-%m-%d %H:%M} UTC.")
            cooldown.hold(cases or 0)
            return
        message = replace(message, summary=message.summary + digest.held_back(cooldown.held_runs, cooldown.held_cases))
        try:
            notify.send(delivery.target, message, lambda: record(delivery, UNKNOWN, cases, _CUT_OFF))
        except (notify.NotDelivered, UsageError) as error:
            record(delivery, FAILED, cases, str(error))
        else:
            record(delivery, SENT, cases)
            cooldown.start()

    def _collect(self, delivery: Delivery, action: Action, total: int) -> None:
        if self.deliveries.rows.get(delivery, {}).get("status") == ADDED:
            return
        flagged = (
            cases.with_columns(
                flagged_by=pl.lit(delivery.action), flagged_in=pl.lit(self._run.run_id), flagged_for=results["reason"]
            )
            for cases, results in self._matches(action)
        )
        try:
            with store_lock(self._store):
                added = Collection(delivery.target, self._plan.suite.columns).add(flagged)
        except Exception as error:  # whatever a disk or an object store raises, the run's results must stand
            self.deliveries.record(delivery, FAILED, total, str(error))
        else:
            self.deliveries.record(
                delivery, ADDED, added, f"{total - added:,} already there." if added < total else None
            )
