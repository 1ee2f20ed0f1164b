"""What the gate asks of a run by itself: coverage, floors and expected verdicts."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from judge_core.analysis.document import Check
from judge_core.analysis.wording import count, decimals, measure, some
from judge_core.store.records import Run
from judge_core.store.schema import OVERALL
from judge_core.suite.gate import Floor, Gate

# A mean that equals its floor on paper may be a rounding error under it.
SLACK = 1e-9


def coverage_checks(run: Run, gate: Gate, summary: pl.DataFrame, errors: pl.DataFrame) -> Iterator[Check]:
    rows = {row["judge"]: row for row in summary.filter(criterion=OVERALL).iter_rows(named=True)}
    if not any(row["judged"] or row["invalid"] for row in rows.values()):
        yield Check("cases", "undecided", "No judge applied to any case, so nothing was judged.")
    for judge in run.judges:
        name, row = f"{judge.name}: coverage", rows.get(judge.name)
        if row is None or row["coverage"] is None:
            yield Check(name, "pass", f"{judge.name} applied to no case.")
            continue
        judged = f"{judge.name} judged {row['judged']:,} of {count(row['judged'] + row['invalid'], 'case')}"
        if row["judged"] and row["coverage"] >= gate.min_coverage - SLACK:
            yield Check(name, "pass", f"{judged}.")
        else:
            kinds = some([f"{n:,} {kind}" for kind, n in errors.filter(judge=judge.name)["error", "cases"].rows()])
            short = f", under min_coverage {gate.min_coverage:g}" if gate.min_coverage else ""
            yield Check(name, "undecided", f"{judged}{short} ({kinds}).")


def floor_checks(run: Run, gate: Gate, sums: pl.DataFrame) -> Iterator[Check]:
    rows = {(row["setting"], row["judge"], row["criterion"]): row for row in sums.iter_rows(named=True)}
    for floor in gate.floors(run.judges):
        name = measure(floor.judge, floor.criterion)
        title, row = f"{name}: {floor.setting}", rows.get((floor.setting, floor.judge, floor.criterion))
        if row is None:
            yield Check(title, "pass", f"{name} has no case that {floor.setting} applies to.")
        elif row["n"] or not row["judged"]:
            yield _floor_check(title, name, floor, row, gate)
        elif floor.named:
            yield Check(title, "undecided", f"{name} gives only labels, so {floor.setting} cannot apply. Remove it.")


def _floor_check(title: str, name: str, floor: Floor, row: dict[str, Any], gate: Gate) -> Check:
    """With many cases unknown, a floor is settled only if it would be whatever they scored."""
    n, total, least = row["n"], row["total"], floor.least - SLACK
    cases = n + row["unknown"]
    enough = n / cases >= gate.min_comparable and 1 - row["invalid"] / cases >= gate.min_coverage - SLACK
    settled = enough or total / cases >= least or (total + row["unknown"]) / cases < least
    if not n or not settled:
        rests = f"the primary model judged only {n:,} of {count(cases, 'case')}"
        return Check(title, "undecided", f"{floor.setting} is not settled for {name}: {rests}.")
    value = total / n
    what = "a mean score" if floor.setting == "min_score" else "a pass rate"
    has = f"{name} has {what} of {value:.{decimals(value, floor.least)}f}"
    if value < least:
        return Check(title, "fail", f"{has}, under {floor.setting} {floor.least:g}.")
    return Check(title, "pass", f"{has}, which meets {floor.setting} {floor.least:g}.")


def expectation_check(expectations: int, unmet: pl.DataFrame) -> Check:
    name, stated = "expected verdicts", count(expectations, "expected verdict")
    if unmet.is_empty():
        return Check(name, "pass", f"{expectations:,} of {stated} held.")
    first = unmet.row(0, named=True)
    example = f"{first['case_id']} should {first['expected_verdict']} and got {first['verdict']}"
    if first["mismatches"]:
        return Check(name, "fail", f"{first['mismatches']:,} of {stated} did not hold: {example}.")
    by_fallback = " from a fallback model" if first["verdict"] in ("pass", "fail") else ""
    return Check(name, "undecided", f"{first['unsettled']:,} of {stated} could not be checked: {example}{by_fallback}.")
