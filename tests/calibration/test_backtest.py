import pytest

from tests.two_stages import case, suite

# The cheap model's fails are right, and so are its passes from 0.9 up.
CASES = [
    *(case(f"fail-{at}", "fail", 0.55 + at / 100) for at in range(20)),
    *(case(f"sure-{at}", "pass", 0.9 + at / 1000) for at in range(20)),
    *(case(f"unsure-{at}", "pass", 0.6 + at // 10 / 10, "fail") for at in range(20)),
]


def test_saved_thresholds_are_used_by_that_judge_alone_and_audited(project):
    settings = suite(project, audit=0.5)
    first = project.run(CASES, **settings, options={"run_id": "first"})
    assert "nightjudge backtest first --judge check" in str(first)
    assert "at least 63 cases" in project.cli("backtest", "first").out
    found = project.cli("backtest", "first", "--target", "15%", "--save", "--format", "json").json()
    assert {it["label"]: it["confidence"] for it in found["thresholds"]} == pytest.approx({"fail": 0.55, "pass": 0.9})
    assert (found["accepted_share"], found["calls_saved"]) == pytest.approx((2 / 3, 1 / 3))
    assert found["recommended"]
    assert 0.3 < found["cost_saved_share"] < 1 / 3

    # Tonight the cheap model is as sure as ever, and wrong.
    drifted = [case(f"new-{at}", "pass", 0.95, "fail") for at in range(20)] + CASES[:20]
    second = project.run(drifted, **settings, options={"run_id": "second", "baseline": "first"})
    assert second.verdict == "undecided"
    assert "another version of the judge" in str(second)
    assert "check has drifted" in str(second)
    assert second.scores.filter(criterion="safe", model="small").height == 40
    assert "audit: 1" in project.cli("backtest", "second").err

    edited = project.run(CASES[:3], **suite(project, full={"instructions": "Be strict."}))
    assert set(edited.scores["model"]) == {"large"}


def test_labels_can_stand_in_for_the_full_judge_and_a_faithful_cascade_shows_no_drift(project):
    cases = [it | {"human": it["id"].startswith(("sure", "fail"))} for it in CASES]
    settings = suite(project, audit=0.5)
    project.run(cases, **settings)
    args = ("backtest", "latest", "--labels", "human", "--target", "0.1", "--format", "json")
    found = project.cli(*args, "--save").json()
    assert {it["label"]: it["accepted"] for it in found["thresholds"]}["pass"] == 20
    assert found["disagreement"] < 0.05
    assert not found["recommended"]
    (project.folder / "easy.csv").write_text("id,label\n" + "".join(f"sure-{at},pass\n" for at in range(20)))
    assert "not a random sample" in project.cli("backtest", "latest", "--labels", "easy.csv").err

    project.run(cases, **settings)
    (audit,) = project.cli("report", "--format", "json").json()["cascade"]
    assert (audit["disagreed"], audit["drifted"], audit["target"]) == (0, False, 0.1)
    assert 0 < audit["audited"] < audit["accepted"]
    assert project.cli(*args).json()["judge_hash"] == found["judge_hash"]
