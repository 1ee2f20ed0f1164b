"""One run, summed up."""

from collections.abc import Iterator
from typing import Any

import orjson
import polars as pl

from judge_core.analysis.document import Document, Table
from judge_core.analysis.run_checks import coverage_checks, expectation_check, floor_checks
from judge_core.calibration.reported import trust
from judge_core.errors import UsageError
from judge_core.store.queries import QUICK, Queries
from judge_core.store.records import JudgeInfo, Run
from judge_core.store.schema import OVERALL
from judge_core.store.store import Store
from judge_core.suite.gate import Gate

TOP = 100
# A trend rereads earlier runs' scores, so it goes less far back where they are large.
TREND_RUNS, TREND_CASES = 30, 2_000_000
_SHARES = ("coverage", "pass_rate", "fallback_share")


def gate_of(run: Run) -> Gate:
    """The gate that a run was made with."""
    return Gate(**(orjson.loads(run.config).get("gate") or {}))


def report(
    store: Store,
    run: Run,
    gate: Gate | None = None,
    *,
    below: float | None = None,
    top: int | None = None,
    at_once: int = QUICK,
) -> Document:
    """A run's stored verdict, the checks that need no baseline, and these tables.

    - `summary`: judge, criterion, cases, judged, coverage, mean*, pass_rate*, passed, failed, inconclusive, invalid,
      skipped, fallback_share. A star marks a column with `_low` and `_high`.
    - `corrected`, once calibrated: judge, criterion, measure, uncorrected, corrected*, labelled, kappa.
    - `cascade`: judge, cases, accepted, audited, disagreed, accepted_share, disagreement*, target, drifted.
    - `slices`: the same, with slice and slice_value.
    - `distribution`: judge, criterion, score, label, cases, share.
    - `pairwise`: judge, win_rate*, cases, a_wins, b_wins, ties, inconclusive, consistency*, first_position.
    - `agreement`: judge, criterion, among, cases, agreement, unanimous, kappa.
    - `expected`: case_id, expected_verdict, verdict, outcome, judge, criterion, reason.
    - `worst`: case_id, judge, verdict, score, criterion, reason, input, output, expected. The `top` lowest; with
      `below`, those whose overall score is under it.
    - `errors`: judge, error, cases, example_case, example_reason.
    - `models`: judge, model, fallback, cases, share, mean*.
    - `cost`: judge, model, calls, failed_calls, rate_limited, input_tokens, cached_tokens, output_tokens, cost,
      mean_latency.
    - `trend`: run_id, started_at, judge, criterion, judge_hash, scored, mean*, pass_rate*; oldest first.

    An incomplete run has no tables.
    """
    title = f"{run.suite}: run {run.run_id}"
    if run.status != "complete":
        return Document(title, incomplete(run), "undecided", _facts(run))
    require_rows(store, run)
    gate = gate or gate_of(run)
    with Queries(store, run=run.run_id, cluster=gate.cluster, below=below, top=top or TOP) as queries:
        contents = queries.rows("report/contents").row(0, named=True)
        queries.tally("report", run.cases if run.slices or gate.cluster else 0, at_once)
        summary, slices = _summaries(queries, run)
        errors = Table("errors", "Cases that could not be judged", queries.rows("report/errors"))
        checks = list(coverage_checks(run, gate, summary.rows, errors.rows))
        if gate.min_score is not None or gate.min_pass_rate is not None:
            checks += floor_checks(run, gate, queries.rows("report/floors"))
        trusted, advice = trust(queries, store, run)
        tables = [summary, *trusted, slices, _distribution(queries, run)]
        tables += _votes(queries, run, summary.rows, contents["votes"])
        if contents["expectations"]:
            unmet = queries.rows("report/expected")
            checks.append(expectation_check(contents["expectations"], unmet))
            tables.append(_expected(unmet))
        cost = _cost(queries)
        tables += [_worst(queries, below, top), errors, _models(queries), cost, _trend(queries, store, run)]
    notes = [*_notes(gate, summary.rows, contents["clustered"]), *advice]
    return Document(title, run.note or "", run.verdict, _facts(run) | _spending(cost.rows), notes, tables, checks)


def incomplete(run: Run) -> str:
    why = f": {run.note.rstrip('.')}" if run.note else ": it is still running, or was cut off"
    return f"Run {run.run_id} is incomplete{why}. It has no scores yet. The command that started it resumes it."


def require_rows(store: Store, run: Run) -> None:
    for file in (store.file(table, run.run_id) for table in ("scores", "cases")):
        if not file.exists():
            raise UsageError(
                f"The rows of run {run.run_id} are gone: {file} is missing. Restore it, or use another run."
            )


def in_suite_order(rows: pl.DataFrame, run: Run) -> pl.DataFrame:
    """Rows by judge and criterion as the suite lists them, `overall` first."""
    names = [(judge.name, name) for judge in run.judges for name in (OVERALL, *(c.name for c in judge.criteria))]
    places = {name: place for place, name in enumerate(names)}
    return rows.sort(
        pl.Series([places.get(name, len(places)) for name in rows["judge", "criterion"].rows()], dtype=pl.Int64),
        maintain_order=True,
    )


def _summaries(queries: Queries, run: Run) -> tuple[Table, Table]:
    rows = in_suite_order(queries.rows("report/summary"), run)
    whole = rows.filter(pl.col("slice").is_null()).drop("slice", "slice_value")
    extras = [name for name in ("inconclusive", "invalid", "skipped", "fallback_share") if whole[name].sum()]
    shown = ("judge", "criterion", "mean", "pass_rate", "judged", "coverage", *extras)
    sliced = rows.drop_nulls("slice").sort(pl.col("criterion") != OVERALL, maintain_order=True)
    return (
        Table("summary", "Scores", whole, columns=shown, shares=_SHARES),
        Table(
            "slices",
            "By slice",
            sliced,
            columns=("judge", "criterion", "slice", "slice_value", "mean", "pass_rate", "judged", "coverage"),
            limit=min(sliced.filter(criterion=OVERALL).height, 20),
            shares=_SHARES,
        ),
    )


def _distribution(queries: Queries, run: Run) -> Table:
    """Labels come first and are shown, since a choice with no score has nothing else to show for itself."""
    rows = in_suite_order(queries.rows("report/distribution"), run)
    rows = rows.sort(pl.col("score").is_not_null(), maintain_order=True)
    return Table("distribution", "Distribution", rows, limit=min(rows["score"].null_count(), 20), shares=("share",))


def _votes(queries: Queries, run: Run, summary: pl.DataFrame, votes: int) -> Iterator[Table]:
    if pairwise := [judge.name for judge in run.judges if _is_pairwise(judge)]:
        rates = summary.filter(criterion="preference").select(
            "judge", win_rate="mean", win_rate_low="mean_low", win_rate_high="mean_high"
        )
        rows = rates.join(queries.rows("report/pairwise", judges=pairwise), on="judge", maintain_order="left")
        note = "The win rate is A's. A tie, or a case on which the two orders disagree, counts as half."
        yield Table("pairwise", "A against B", rows, note, shares=("win_rate", "consistency", "first_position"))
    if votes:
        rows = in_suite_order(queries.rows("report/agreement"), run)
        note = "Kappa is agreement beyond chance: 0 is none, 1 is perfect."
        yield Table("agreement", "Agreement between votes", rows, note, shares=("agreement", "unanimous"))


def _is_pairwise(judge: JudgeInfo) -> bool:
    """A panel or a cascade of pairwise judges is one too."""
    return any(it.name == "preference" and set(it.labels) == {"a", "b", "tie"} for it in judge.criteria)


def _expected(unmet: pl.DataFrame) -> Table:
    total = 0 if unmet.is_empty() else unmet["mismatches"][0] + unmet["unsettled"][0]
    return Table("expected", "Unexpected verdicts", unmet.drop("mismatches", "unsettled"), limit=10, total=total)


def _worst(queries: Queries, below: float | None, top: int | None) -> Table:
    return Table(
        "worst",
        "Lowest scores" if below is None else f"Cases under {below:g}",
        queries.rows("report/worst"),
        columns=("case_id", "judge", "score", "criterion", "reason"),
        limit=5 if below is None and top is None else None,
        total=queries.rows("report/worst_count").item(),
    )


def _models(queries: Queries) -> Table:
    rows = queries.rows("report/models")
    mixed = rows["fallback"].any() or rows["judge"].is_duplicated().any()
    return Table("models", "Models that answered", rows, limit=None if mixed else 0, shares=("share",))


def _cost(queries: Queries) -> Table:
    shown = ("judge", "model", "calls", "failed_calls", "input_tokens", "output_tokens", "cost")
    rows = queries.rows("report/cost")
    note = (
        "A cost is unknown where the model has no price or a reply gave no usage." if rows["cost"].has_nulls() else ""
    )
    return Table("cost", "Calls and cost", rows, note, columns=shown, money=("cost",))


def _trend(queries: Queries, store: Store, run: Run) -> Table:
    earlier = (
        queries.rows("runs/standing")
        .filter(
            pl.col("started_at") < run.started_at, pl.col("case_limit").is_null(), suite=run.suite, status="complete"
        )
        .sort("started_at", descending=True)
        .filter((pl.col("cases").cum_sum() <= TREND_CASES) | (pl.int_range(pl.len()) == 0))
        .head(TREND_RUNS - 1)
    )
    kept = set(store.names("scores"))
    starts = {name: time for name, time in reversed(earlier["run_id", "started_at"].rows()) if name in kept}
    starts[run.run_id] = run.started_at
    rows = queries.rows("report/trend", runs=list(starts))
    times = pl.Series("started_at", [starts[name] for name in rows["run_id"]], pl.Datetime("us", "UTC"))
    rows = in_suite_order(rows.insert_column(1, times), run)
    return Table("trend", "Trend", rows, "On the primary model's rows.", limit=0, shares=("pass_rate",))


def versions(run: Run) -> dict[str, str] | None:
    """The version of each judge that is a saved one; None if none is."""
    return {judge.name: judge.version for judge in run.judges if judge.version} or None


def _facts(run: Run) -> dict[str, Any]:
    names = {"run_id", "suite", "status", "baseline", "started_at", "tags", "git_commit", "dataset", "cases"}
    return run.model_dump(include=names | {"case_limit"}) | {"versions": versions(run)}


def _spending(cost: pl.DataFrame) -> dict[str, Any]:
    totals = {name: cost[name].sum() for name in ("calls", "input_tokens", "output_tokens")}
    return totals | {"cost": None if cost["cost"].has_nulls() else float(cost["cost"].sum())}


def _notes(gate: Gate, summary: pl.DataFrame, clustered: int) -> Iterator[str]:
    for judge, share in summary.filter(pl.col("fallback_share") > 0, criterion=OVERALL)[
        "judge", "fallback_share"
    ].rows():
        yield f"A fallback model judged {share:.1%} of {judge}'s cases. Those count in means, not in floors."
    if gate.cluster and not clustered:
        yield f"No case has a value in gate.cluster's column {gate.cluster!r}, so cases count as independent."
