"""What the gate asks of a run against its baseline: did scores fall, and could a fall be hiding?"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import orjson
import polars as pl

from judge_core.analysis.differences import WHOLE
from judge_core.analysis.document import Check
from judge_core.analysis.wording import count, decimals, measure, some
from judge_core.store.records import Run
from judge_core.store.schema import OVERALL
from judge_core.suite.gate import Gate

Row = dict[str, Any]
# Losing fewer cases than this does not make a slice drop out, unless all of them were removed.
FEW_LOST = 3
LEFT_OUT = {
    "other_judge": "judged by another version of the judge",
    "other_model": "judged by another model",
    "now_invalid": "now invalid",
    "was_invalid": "invalid in the baseline",
    "now_skipped": "now skipped",
    "edited": "edited",
    "removed": "removed",
}


@dataclass(frozen=True)
class PairChecks:
    base: Run
    new: Run
    gate: Gate
    differences: pl.DataFrame
    invalid: pl.DataFrame
    empty: Row

    def __iter__(self) -> Iterator[Check]:
        judges = {judge.name for judge in self.new.judges}
        pairing: list[Check] = []
        for judge in self.base.judges:
            if judge.name in judges:
                pairing += self._pairing(judge.name)
            else:
                gone = f"The judge {judge.name} is in the baseline but not in this run."
                pairing.append(Check(f"{judge.name}: comparable", "undecided", gone))
        yield from self._regressions()
        yield self._empty()
        yield from pairing
        yield from map(self._invalid, self.invalid.iter_rows(named=True))
        if not self.differences["paired"].sum() and all(check.verdict == "pass" for check in pairing):
            yield Check("comparable", "undecided", f"No case was judged alike in this run and in {self.base.run_id}.")

    def _regressions(self) -> Iterator[Check]:
        worse = self.differences.filter(change="worse").sort("p_adjusted", "difference")
        for row in self.differences.filter(WHOLE, pl.col("change").is_not_null(), ~pl.col("repeats")).rows(named=True):
            name = measure(row["judge"], row["criterion"])
            slices = worse.filter(~WHOLE, judge=row["judge"], criterion=row["criterion"]).rows(named=True)
            where = some([f"{_slice(part)} ({_move(part)})" for part in slices])
            title = f"{name}: regression"
            if row["change"] == "worse":
                yield Check(title, "fail", f"{name} fell from {_move(row)}{', clearly in ' + where if where else ''}.")
            elif slices:
                yield Check(title, "fail", f"{name} fell in {where}.")
            elif row["detectable"] is None and row["difference"] < -self.gate.tolerance:
                few = count(row["clusters"], "independent case")
                yield Check(title, "undecided", f"{name} went from {_move(row)}, on {few}: too few to tell from noise.")
            else:
                said = {
                    "better": "a clear rise",
                    "tolerated": "a fall within the tolerance",
                    "unclear": "no clear change",
                }
                yield Check(title, "pass", f"{name} went from {_move(row)}: {said[row['change']]}.")

    def _pairing(self, judge: str) -> Iterator[Check]:
        """Whether enough of what the baseline judged was compared, in the whole run and in each slice."""
        rows = self.differences.filter(judge=judge).with_columns(self._excused(judge))
        lost = pl.col("base_cases") - pl.col("excused") - pl.col("paired")
        share = pl.col("paired") / (pl.col("paired") + lost)
        thin = rows.filter(lost > 0, (share < self.gate.min_comparable) | (pl.col("paired") == 0))
        title = f"{judge}: comparable"
        if whole := thin.filter(WHOLE).rows(named=True):
            name = measure(judge, whole[0]["criterion"])
            only = "only " if whole[0]["paired"] else ""
            yield Check(title, "undecided", f"{name} could be compared on {only}{_paired(whole[0])}.")
            return
        for row in rows.filter(WHOLE, criterion=OVERALL).iter_rows(named=True):
            yield Check(title, "pass", f"{judge} was compared on {_paired(row)}.")
        if rows["slice"].null_count() < rows.height:
            dropped = thin.filter((lost >= FEW_LOST) | (pl.col("removed") == pl.col("base_cases")))
            dropped = dropped.unique(["slice", "slice_value"], keep="first", maintain_order=True)
            if names := [f"{_slice(row)}, on {_paired(row)}" for row in dropped.iter_rows(named=True)]:
                yield Check(f"{judge}: slices", "undecided", f"{judge} could not be compared in {some(names)}.")
            else:
                yield Check(f"{judge}: slices", "pass", f"No slice dropped out of {judge}'s comparison.")

    def _excused(self, judge: str) -> pl.Expr:
        """Cases that were meant to be missing: those past a --limit, and those that a judge's own rule passed over."""
        settings = orjson.loads(self.new.config).get("judges", {}).get(judge, {})
        chooses = bool(settings.get("when") or settings.get("where"))
        trial = self.new.case_limit is not None
        return (pl.col("removed") * trial + pl.col("now_skipped") * chooses).alias("excused")

    def _invalid(self, row: Row) -> Check:
        title, what = f"{row['judge']}: invalid results", f"Cases that {row['judge']} could not judge"
        return _count_check(title, what, row, doubtful=self._clear_rise(row))

    def _empty(self) -> Check:
        """An empty output is the system's doing, not noise in the judge, so the first ones to appear are enough."""
        first = self.empty["new"] > self.empty["base"] == 0
        return _count_check("empty outputs", "Empty outputs", self.empty, first or self._clear_rise(self.empty))

    def _clear_rise(self, row: Row) -> bool:
        """McNemar's test, uncorrected so as to err towards doubt: three new ones against none are enough."""
        noise = max(NormalDist().inv_cdf(1 - self.gate.alpha), 0) * math.sqrt(row["became"] + row["ceased"])
        return bool(row["became"] - row["ceased"] > noise)


def _count_check(title: str, what: str, row: Row, doubtful: bool) -> Check:
    moved = "rose" if row["new"] > row["base"] else "went"
    return Check(title, "undecided" if doubtful else "pass", f"{what} {moved} from {row['base']:,} to {row['new']:,}.")


def left_out(row: Row) -> str:
    return ", ".join(f"{row[fate]:,} {words}" for fate, words in LEFT_OUT.items() if row[fate])


def _paired(row: Row) -> str:
    why = f" ({left_out(row)})" if left_out(row) else ""
    return f"{row['paired']:,} of {count(row['base_cases'], 'case')}{why}"


def _slice(row: Row) -> str:
    return f"{row['slice']} = {row['slice_value']}"


def _move(row: Row) -> str:
    places = decimals(row["base_mean"], row["new_mean"])
    return f"{row['base_mean']:.{places}f} to {row['new_mean']:.{places}f}"
