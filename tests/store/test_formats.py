"""A store of format 1, as it was first written. Every later version must open it: change the code, never the store."""

import shutil
import sys
from importlib import import_module
from pathlib import Path

import duckdb
import orjson
import pytest

from judge_core import run_suite
from judge_core.cases.dataset import Dataset
from judge_core.cases.roles import Columns

KEPT = Path(__file__).parent / "format_1"
MEANS = "select run_id, avg(score) from {} where judge = 'quality' and criterion = 'overall' group by all order by all"
HASHES = "select distinct judge, judge_hash from scores where run_id = '{}' order by all"


@pytest.fixture
def kept(project):
    """A project that is a copy of the fixture."""
    shutil.copytree(KEPT, project.folder, dirs_exist_ok=True)
    (project.folder / "store").rename(project.folder / "results")
    return project


@pytest.fixture
def asked(kept, monkeypatch):
    """The prompts that the store's model is given from now on."""
    monkeypatch.syspath_prepend(kept.folder)
    yield import_module("kept_model").asked
    del sys.modules["kept_model"]


def shown(project, *command):
    ended = project.cli(*command, "--format", "json")
    assert ended.code == 0, ended.err
    return ended.json()


def picked(rows, *names):
    return [tuple(row[name] for name in names) for row in rows]


def test_its_runs_are_listed(kept):
    assert picked(shown(kept, "runs"), "run_id", "status", "accepted", "baseline", "tags", "calls") == [
        ("three", "incomplete", False, None, [], None),
        ("two", "complete", False, "one", [], 4),
        ("one", "complete", True, None, ["pinned", "release"], 48),
    ]


def test_a_run_is_reported_with_its_slices_trials_and_calibration(kept):
    report = shown(kept, "report", "one")
    overall = {("quality", "overall", 9, 3), ("steady", "overall", 9, 3), ("slow", "overall", 11, 1)}
    assert overall <= set(picked(report["summary"], "judge", "criterion", "passed", "failed"))
    slices = set(picked(report["slices"], "judge", "slice_value", "passed"))
    assert {("quality", "post", 4), ("quality", "billing", 5)} <= slices
    assert set(picked(report["agreement"], "judge", "among", "agreement")) == {("steady", "trials", 1)}
    assert picked(report["corrected"], "labelled", "uncorrected", "corrected") == [(12, 0.75, pytest.approx(2 / 3))]


def test_a_run_is_compared_with_the_accepted_one(kept):
    compared = shown(kept, "compare", "pinned", "two")
    assert (compared["base"], compared["verdict"]) == ("one", "pass")
    assert ("quality", 12, -0.0625) in picked(compared["differences"], "judge", "paired", "difference")
    assert set(picked(compared["flipped"], "case_id", "new_reason")) == {("008", "It is worth 2.")}


def test_sql_and_plain_duckdb_read_it(kept):
    means = [("one", 0.75), ("two", 0.6875)]
    assert [tuple(row.values()) for row in shown(kept, "sql", MEANS.format("scores"))] == means
    assert kept.sql("select vote, count(*) from votes where criterion = 'clear' group by all order by all") == [
        (f"trial={number}", 24) for number in (1, 2, 3)
    ]
    with duckdb.connect() as connection:
        assert connection.sql(MEANS.format("'results/scores/*.parquet'")).fetchall() == means
        kept.store.create()
        connection.execute(Path("results/views.sql").read_text(encoding="utf-8"))
        assert connection.sql(MEANS.format("scores")).fetchall() == means


def test_its_saved_judge_is_listed_and_is_still_the_same_judge(kept):
    versions = picked(shown(kept, "judge", "list"), "name", "version", "pointers", "note")
    assert versions == [("polite", "1.0", "latest, production", "First wording")]
    kept.run(1, judges={"polite": {"use": "polite@production"}}, options={"run_id": "new"})
    assert [judge.version for judge in kept.store.run("new").judges] == ["polite@1.0"]


def test_a_runs_cases_come_back_with_their_types(kept):
    (cases,) = Dataset("run:one", Columns(), store=kept.store).batches(100, 1 << 20)
    assert len(cases) == 12
    assert cases["id", "input", "context", "ms", "about"].row(7) == (
        *("007", "Question 7: caf\u00e9?", ["One.", "Two."]),
        *(700, {"tags": ["a"], "share": 1.75}),
    )


def test_judging_a_run_again_asks_nothing_and_compares_with_it(kept, asked):
    result = run_suite("suite.yaml", "run:two", run_id="again", baseline="two")
    assert asked == []
    assert kept.sql(HASHES.format("again")) == kept.sql(HASHES.format("two"))
    assert set(result.differences["slice", "paired", "difference"].rows()) == {(None, 12, 0), ("topic", 6, 0)}


def test_its_incomplete_run_resumes_from_its_journal(kept, asked):
    result = run_suite("suite.yaml", orjson.loads(Path("unfinished.json").read_bytes()), run_id="three")
    assert len(asked) == 4 and all("Question 11" in prompt for prompt in asked)
    assert (result.passed, len(result.calls), kept.store.incomplete_runs()) == (True, 48, [])
