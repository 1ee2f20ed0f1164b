"""The declared schema of every table. docs/store.md describes each column."""

import pyarrow as pa

FORMAT_VERSION = 1
OVERALL = "overall"

TEXT, NUMBER, COUNT, FLAG, TIME = pa.string(), pa.float64(), pa.int64(), pa.bool_(), pa.timestamp("us", "UTC")


def table_schema(**columns: pa.DataType) -> pa.Schema:
    return pa.schema(columns, metadata={"nightjudge.format": str(FORMAT_VERSION)})


_SCORE = {
    "run_id": TEXT,
    "case_id": TEXT,
    "judge": TEXT,
    "judge_hash": TEXT,
    "criterion": TEXT,
    "verdict": TEXT,
    "score": NUMBER,
    "value": NUMBER,
    "label": TEXT,
    "reason": TEXT,
    "confidence": NUMBER,
    "model": TEXT,
    "requested_model": TEXT,
    "fallback": FLAG,
    "error": TEXT,
    "agreement": NUMBER,
    "detail": TEXT,
}
_CRITERION = pa.struct({"name": TEXT, "scale": TEXT, "low": NUMBER, "high": NUMBER, "labels": pa.list_(TEXT)})
_JUDGE = pa.struct({"name": TEXT, "kind": TEXT, "hash": TEXT, "version": TEXT, "criteria": pa.list_(_CRITERION)})
_RUN = table_schema(
    run_id=TEXT,
    suite=TEXT,
    status=TEXT,
    verdict=TEXT,
    note=TEXT,
    baseline=TEXT,
    started_at=TIME,
    finished_at=TIME,
    tags=pa.list_(TEXT),
    git_commit=TEXT,
    dataset=TEXT,
    dataset_hash=TEXT,
    suite_hash=TEXT,
    cases=COUNT,
    case_limit=COUNT,
    fresh=FLAG,
    slices=pa.list_(TEXT),
    judges=pa.list_(_JUDGE),
    config=TEXT,
    work_id=TEXT,
    format_version=COUNT,
)

TABLES: dict[str, pa.Schema] = {
    "scores": table_schema(**_SCORE),
    "votes": table_schema(**_SCORE, vote=TEXT),
    "cases": table_schema(
        run_id=TEXT,
        case_id=TEXT,
        input=TEXT,
        output=TEXT,
        expected=TEXT,
        context=pa.list_(TEXT),
        messages=TEXT,
        expected_verdict=TEXT,
        metadata=TEXT,
        slices=pa.map_(TEXT, TEXT),
        group_id=TEXT,
        question_hash=pa.uint64(),
    ),
    "calls": table_schema(
        run_id=TEXT,
        request_hash=TEXT,
        case_id=TEXT,
        judge=TEXT,
        trial=COUNT,
        model=TEXT,
        requested_model=TEXT,
        status=TEXT,
        reply=TEXT,
        probabilities=TEXT,
        message=TEXT,
        input_tokens=COUNT,
        cached_tokens=COUNT,
        output_tokens=COUNT,
        cost=NUMBER,
        latency=NUMBER,
        called_at=TIME,
    ),
    # The stored replies that a run used instead of asking, so that pruning keeps them.
    "reused": table_schema(run_id=TEXT, request_hash=TEXT),
    "runs": _RUN,
    # A run's record as it stood before it finished. The `runs` view shows it until `runs/` has the run.
    "starts": _RUN,
    "accepted": table_schema(run_id=TEXT, suite=TEXT, tag=TEXT, accepted_at=TIME),
    # A file is named after its run's work id, and is written anew as each delivery starts and ends.
    "actions": table_schema(
        run_id=TEXT,
        suite=TEXT,
        action=TEXT,
        event=TEXT,
        target=TEXT,
        status=TEXT,
        cases=COUNT,
        message=TEXT,
        fired_at=TIME,
    ),
    "calibrations": table_schema(
        run_id=TEXT,
        judge=TEXT,
        judge_hash=TEXT,
        criterion=TEXT,
        measure=TEXT,
        uncorrected=NUMBER,
        corrected=NUMBER,
        corrected_low=NUMBER,
        corrected_high=NUMBER,
        labelled=COUNT,
        kappa=NUMBER,
        labels=TEXT,
        calibrated_at=TIME,
    ),
    "thresholds": table_schema(
        judge_hash=TEXT, label=TEXT, confidence=NUMBER, target=NUMBER, run_id=TEXT, against=TEXT, saved_at=TIME
    ),
}
