import csv
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from judge_core import UsageError, run_suite
from judge_core.calibration.calibrate import calibrate
from judge_core.calibration.labels import labelled_rows
from judge_core.calibration.subject import Subject
from tests.synthetic import new_store, write_run

RATINGS = [1, 2, 3, 4, 5] * 4


@pytest.fixture(scope="module")
def subject(tmp_path_factory):
    """Twenty cases, judged on criteria of every kind."""
    store = new_store(tmp_path_factory.mktemp("store"))
    criteria = {
        "safe": [True] * 12 + [False] * 7 + ["timeout"],
        "helpful": RATINGS,
        "overlap": [rating / 5 for rating in RATINGS],
        "size": ["Small", "Large", "Small", "None"] * 5,
    }
    run = write_run(store, "night", {"quality": criteria})
    return lambda criterion: Subject.of(store, run, None, criterion)


def table(labels):
    return pl.DataFrame({"id": [f"case-{at}" for at in range(len(labels))], "label": labels})


def test_a_lenient_judge_is_corrected_and_the_report_shows_it(project):
    rng = np.random.default_rng(0)
    truth = rng.random(3000) < 0.4
    scores = np.clip(0.45 + 0.35 * truth + rng.normal(0, 0.12, 3000), 0, 1)
    metadata = [json.dumps({"Human OK": bool(it) if at < 200 else None}) for at, it in enumerate(truth)]
    write_run(new_store("results"), "night", {"quality": {"safe": scores}}, cases={"metadata": metadata})
    found = project.cli("calibrate", "night", "--labels", "human_ok", "--format", "json").json()
    assert found["corrected_low"] < truth.mean() < found["corrected_high"] < found["uncorrected"]
    (figure,) = found["figures"]
    width = found["corrected_high"] - found["corrected_low"]
    assert width < 0.75 * (figure["labels_alone_high"] - figure["labels_alone_low"])
    assert len(found["disagreements"]) == ((scores >= 0.5) != truth)[:200].sum()
    assert found["disagreements"][0]["reason"].startswith("Why case-")
    (shown,) = project.cli("report", "--format", "json").json()["corrected"]
    assert (shown["corrected"], shown["kappa"]) == (found["corrected"], found["kappa"])

    picked = pl.DataFrame({"id": [f"case-{at}" for at in np.argsort(scores)[:60]], "label": False})
    picked.write_csv("worst.csv")
    found = project.cli("calibrate", "night", "--labels", "worst.csv", "--format", "json").json()
    assert found["corrected"] is None
    assert "not a random sample" in found["notes"][0]


def test_kappa_and_the_confusion_table_leave_out_what_was_not_judged(subject):
    found = calibrate(subject("safe"), table(["Yes", " PASS ", "true"] * 3 + ["no"] * 3 + ["0"] * 6 + ["y", "y"]))
    assert found.table("confusion").rows.rows() == [("pass", 9, 1), ("fail", 3, 6)]
    chance = (12 * 10 + 7 * 9) / 19**2
    assert found.facts["kappa"] == pytest.approx((15 / 19 - chance) / (1 - chance))
    assert "Left out 1 label" in found.notes[0]


def test_true_labels_on_a_scale_are_about_passing(subject):
    facts = calibrate(subject("helpful"), table([rating > 3 for rating in RATINGS])).facts
    assert (facts["measure"], facts["accuracy"]) == ("pass rate", 0.8)
    assert (facts["uncorrected"], facts["corrected"]) == pytest.approx((0.6, 0.4))


def test_ratings_agree_at_the_nearest_level(subject):
    it = subject("helpful")
    rows = labelled_rows(it.store, it.run, None, "helpful", table(["1,4", "2.5", "n/a", "4"]))
    assert rows["judge_says", "human", "human_value", "agrees"].rows() == [
        ("1", "1", 1.4, True),
        ("2", "3", 2.5, False),
        ("4", "4", 4, True),
    ]


def test_ratings_on_another_scale_give_a_mean_in_their_own_units_and_no_kappa_until_it_is_named(subject):
    labels = table([2 * rating for rating in RATINGS])
    facts = calibrate(subject("overlap"), labels).facts
    assert (facts["corrected"], facts["pearson"]) == pytest.approx((6, 1))
    assert (facts["kappa"], facts["uncorrected"]) == (None, None)
    facts = calibrate(subject("overlap"), labels, scale="0-10").facts
    assert (facts["corrected"], facts["uncorrected"], facts["kappa"]) == pytest.approx((6, 6, 1))


def test_named_choices_get_a_corrected_share_each(subject):
    found = calibrate(subject("size"), table(["small", "LARGE", "Large", "none"] * 5))
    assert (found.facts["accuracy"], found.facts["corrected"]) == (0.75, None)
    shares = found.table("figures").rows["choice", "uncorrected", "corrected"]
    assert shares.rows() == [("Large", 0.25, 0.5), ("None", 0.25, 0.25), ("Small", 0.5, 0.25)]


@pytest.mark.parametrize(
    ("criterion", "labels", "message"),
    [
        (None, "human", "Give --criterion with one of 'safe'"),
        ("safe", "human", "'human' is no file, and no column"),
        ("safe", table(["yes", "maybe"]), "'maybe' of case 'case-1' is not one of 'pass', 'fail'"),
        ("helpful", table([*RATINGS[:19], 44]), "'44' of case 'case-19' is not a number from 1 to 5"),
        ("helpful", table([1, 1]), "Give --scale binary or --scale 1-5"),
        ("safe", pl.concat([table(["yes"]), table(["no"])]), "different labels to the same case: case-0"),
        ("safe", pl.DataFrame({"id": [7], "label": [True]}), "Check the ids"),
        ("safe", pl.DataFrame({"id": ["case-0"], "ann": [1], "bob": [0]}), "Give --column"),
    ],
)
def test_labels_that_cannot_be_trusted_are_refused(subject, criterion, labels, message):
    with pytest.raises(UsageError, match=message):
        calibrate(subject(criterion), labels)


def read(name):
    with Path(name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_a_sheet_is_blind_stable_and_survives_a_spreadsheet(project):
    ids = ["007", "7", "=1", "1e3", "'quoted", *map(str, range(100, 110))]
    cases = [{"id": it, "input": "Café?", "output": "=1+1", "note": "Read me.", "old_verdict": "fail"} for it in ids]
    rubric = {
        "evidence": ["input", "output", "note"],
        "criteria": {"safe": {"description": "Safe?", "scale": "binary"}},
    }
    project.run(cases, judges={"quality": rubric}, options={"run_id": "night"})
    project.cli("sheet", "night", "all.csv")
    project.cli("sheet", "night", "some.csv", "--size", 5)
    rows = read("all.csv")
    assert rows[:5] == read("some.csv")
    assert list(rows[0]) == ["case_id", "input", "output", "note", "asked", "label", "nightjudge_key"]
    assert (rows[0]["output"], rows[0]["asked"]) == ("'=1+1", "safe (pass or fail): Safe?")
    assert "There are no labels" in project.cli("calibrate", "night", "--labels", "all.csv").err

    labels = {"007": "Fail", "7": "pass", "'=1": "fail", "1e3": "TRUE", "'quoted": "no"}
    filled = [row | {"label": labels.get(row["case_id"]), "case_id": row["case_id"].lstrip("0'")} for row in rows]
    pl.DataFrame(filled).write_csv("all.csv", separator=";", line_terminator="\r\n", include_bom=True)
    before = Path("all.csv").read_bytes()
    assert project.cli("sheet", "night", "all.csv").code == 2
    assert Path("all.csv").read_bytes() == before
    found = labelled_rows(project.store, project.store.run("night"), None, None, "all.csv")
    wanted = {"007": False, "7": True, "=1": False, "1e3": True, "'quoted": False}
    assert dict(found["case_id", "agrees"].rows()) == wanted

    project.run([it | {"output": "Another."} for it in cases], judges={"quality": rubric})
    assert "made from other text" in project.cli("calibrate", "latest", "--labels", "all.csv").err


def test_pairwise_code_and_panel_judges_are_calibrated_from_a_real_run(project):
    cases = [{"input": f"Q{at}", "output": "A", "output_a": "A", "output_b": "B", "won": "A"} for at in range(4)]
    cases = [it | {"topic": "None", "stars": 4 + at % 2} for at, it in enumerate(cases)]
    judges = {
        "versus": {"kind": "pairwise", "model": "a"},
        "topic": {"kind": "code", "python": lambda case: "none"},
        "jury": {"kind": "panel", "models": ["a", "b"], "judge": {"criteria": {"helpful": "Helpful?"}}},
    }
    run_suite({"models": {"a": project.model(), "b": project.model("b")}, "judges": judges}, cases, run_id="night")

    def facts(judge, labels):
        found = calibrate(Subject.of(project.store, project.store.run("night"), judge, None), labels).facts
        return [found[name] for name in ("accuracy", "measure", "uncorrected", "corrected")]

    assert facts("versus", "won") == [0, "mean score", 0.5, 1]
    assert facts("topic", "topic") == [1, None, None, None]
    assert facts("jury", "stars") == [0.5, "mean rating", 5, 4.5]
