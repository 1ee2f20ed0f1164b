import json

import numpy as np
import polars as pl
import pytest

from judge_core.analysis.compare import compare
from judge_core.suite.gate import Gate
from tests.benchmarks.bench_gate import Scenario, simulate
from tests.synthetic import noisy, write_run

TOPICS = {"topic": [topic for topic in ("returns", "shipping", "billing", "account", "warranty") for _ in range(20)]}


@pytest.fixture
def nights(results):
    """Compares two nights of one criterion. `both` and `new` are options of `write_run`."""

    def nights(before, after, gate=None, both=None, **new):
        base = write_run(results, "base", {"quality": {"helpful": before}}, **both or {})
        later = write_run(results, "new", {"quality": {"helpful": after}}, **(both or {}) | new)
        return compare(results, base, later, Gate(**gate or {}))

    return nights


def whole(document, criterion="helpful"):
    rows = document.table("differences").rows
    return rows.filter(pl.col("slice").is_null(), criterion=criterion).row(0, named=True)


def test_a_planted_topic_is_named_and_no_other(nights):
    after = [False] * 8 + [True] * 92
    after[30] = after[55] = False
    document = nights([True] * 100, after, both={"slices": TOPICS})
    assert document.verdict == "fail"
    assert document.headline == "quality.helpful fell from 1.00 to 0.90, clearly in topic = returns (1.00 to 0.60)."
    assert set(document.table("differences").rows.filter(change="worse")["slice_value"]) == {None, "returns"}
    row = whole(document)
    assert (row["difference"], row["p_value"], row["newly_failing"]) == (-0.1, pytest.approx(2**-10), 10)
    assert row["difference_low"] < -0.1 < row["difference_high"] < 0
    assert document.table("flipped").rows.height == 10
    assert document.table("flipped").rows.row(0) == (
        *("case-0", "quality", "helpful", "pass", "fail", 1, 0, "What about case-0?"),
        *("The answer to case-0 in base.", "The answer to case-0 in new."),
        *("Why case-0 got pass for helpful in base.", "Why case-0 got fail for helpful in new."),
    )


def test_a_slice_that_fell_is_caught_though_another_rose_as_much(nights):
    document = nights([3] * 100, [2] * 20 + [4] * 20 + [3] * 60, both={"slices": TOPICS})
    assert document.headline == "quality.helpful fell in topic = returns (0.50 to 0.25)."
    assert whole(document)["difference"] == 0


def test_identical_runs_pass_and_say_how_small_a_fall_they_could_show(nights):
    document = nights([True] * 100, [True] * 100)
    assert (document.verdict, document.headline) == ("pass", "No regression against base on 100 paired cases.")
    assert whole(document)["detectable"] == 0.05
    assert whole(document)["difference_low"] < 0 < whole(document)["difference_high"]


def test_a_clear_fall_within_the_tolerance_passes_and_is_mentioned(nights):
    document = nights([4] * 100, [3] * 20 + [4] * 80, gate={"tolerance": 0.05})
    assert document.verdict == "pass"
    assert "within the tolerance: quality.helpful" in document.headline


def test_a_rise_is_reported_as_better(nights):
    assert "Clearly better: quality.helpful" in nights([3] * 10, [4] * 10).headline


@pytest.mark.parametrize(("cases", "verdict"), [(4, "undecided"), (5, "fail")])
def test_a_fall_on_too_few_cases_to_test_is_not_a_pass(nights, cases, verdict):
    assert nights([True] * cases, [False] * cases).verdict == verdict


def test_cases_of_one_source_count_once(nights):
    sources = {"cases": {"metadata": [json.dumps({"doc/id": case // 10}) for case in range(100)]}}
    document = nights([True] * 100, [False] * 20 + [True] * 80, gate={"cluster": "doc/id"}, both=sources)
    assert (document.verdict, whole(document)["clusters"], whole(document)["p_value"]) == ("pass", 10, 0.25)
    assert whole(document)["difference_high"] > 0


def test_repeats_of_an_input_are_compared_as_a_group_whatever_their_order_and_number(results):
    def night(name, ratings, languages):
        groups = [f"q{group}" for group in range(10) for _ in ratings]
        ids = [group + (f"-{n % len(ratings) + 1}" if n % len(ratings) else "") for n, group in enumerate(groups)]
        judges, slices = {"quality": {"helpful": ratings * 10}}, {"language": languages * 10}
        return write_run(results, name, judges, ids=ids, cases={"group_id": groups}, slices=slices)

    base = night("base", [5, 3, 1], ["en", "en", "de"])
    same = compare(results, base, night("shuffled", [1, 4], ["de", "en"]), Gate())
    assert set(same.table("differences").rows["difference"]) == {0}
    assert (same.verdict, same.facts["removed"], same.table("flipped").rows.height) == ("pass", 0, 0)
    worse = compare(results, base, night("worse", [1, 5, 3, 1], ["en", "en", "en", "de"]), Gate())
    assert "clearly in language = en (0.75 to 0.50)" in worse.headline
    assert whole(worse)["clusters"] == 10


def test_a_harsher_fallback_is_left_out_and_counted(nights):
    document = nights([4] * 100, [4, 2] * 50, rows={"fallback": [False, True] * 50})
    assert (document.verdict, whole(document)["paired"], whole(document)["other_model"]) == ("pass", 50, 50)
    left_out, advice = document.notes
    assert "50 judged by another model" in left_out
    assert advice.startswith("Run it again once the primary model answers")


def test_a_pass_gives_the_range_of_pairs_where_judges_differ(results):
    base = write_run(results, "base", {"a": {"x": ["timeout"] * 2 + [4] * 8}, "b": {"x": [4] * 10}})
    new = write_run(results, "new", {"a": {"x": [4] * 10}, "b": {"x": [4] * 10}})
    assert compare(results, base, new, Gate()).headline == "No regression against base on 8 to 10 paired cases."


def test_a_fall_on_the_comparable_pairs_outranks_undecided(nights):
    assert nights([4] * 100, [2] * 100, rows={"fallback": [False] * 10 + [True] * 90}).verdict == "fail"


@pytest.mark.parametrize("rows", [{"judge_hash": "edited"}, {"model": "large-2027"}])
def test_another_instrument_is_undecided_and_says_how_to_get_a_comparable_run(nights, rows):
    document = nights([4] * 20, [2] * 20, rows=rows)
    assert document.verdict == "undecided"
    assert "on 0 of 20 cases" in document.headline
    (advice,) = document.notes
    assert "--dataset run:base" in advice


def test_a_baseline_judged_again_is_not_told_to_judge_the_baseline_again(nights):
    (advice,) = nights([4] * 20, [2] * 20, rows={"judge_hash": "edited"}, dataset="run:base").notes
    assert "nightjudge compare new RUN" in advice


def test_a_cascades_routing_is_comparable_but_a_panel_without_a_member_is_not(results):
    base = write_run(results, "base", {"quality": {"helpful": [4] * 20}})
    new = write_run(results, "new", {"quality": {"helpful": [2] * 20}}, rows={"model": "b", "requested_model": "b"})
    assert compare(results, base, new, Gate()).verdict == "fail"
    panel = new.model_copy(update={"judges": [new.judges[0].model_copy(update={"kind": "panel"})]})
    document = compare(results, base, panel, Gate())
    assert document.verdict == "undecided"
    assert "member of the panel" in document.notes[0]


@pytest.mark.parametrize(
    ("lost", "verdict", "said"),
    [
        (["timeout"] * 3, "undecided", "could not judge rose from 0 to 3."),
        (["timeout"], "pass", "But cases that could not be judged rose from 0 to 1."),
        (["skipped"] * 60, "undecided", "60 now skipped"),
    ],
)
def test_lost_results_never_read_as_no_change(nights, lost, verdict, said):
    document = nights([4] * 100, lost + [4] * (100 - len(lost)))
    assert document.verdict == verdict
    assert said in document.headline


@pytest.mark.parametrize(
    ("before", "after", "verdict", "said"),
    [
        (["Yes."] * 3, ["Yes.", " Yes.", " \n"], "undecided", "Empty outputs rose from 0 to 1."),
        (["", "Yes.", "Yes."], ["Yes.", None, ""], "pass", "But empty outputs rose from 1 to 2."),
    ],
)
def test_empty_outputs_are_noticed_even_if_no_judge_minds(nights, before, after, verdict, said):
    document = nights([4] * 3, [4] * 3, both={"cases": {"output": before}}, cases={"output": after})
    assert document.verdict == verdict
    assert said in document.headline


def test_a_baseline_that_was_mostly_invalid_decides_nothing(nights):
    assert "90 invalid in the baseline" in nights(["timeout"] * 90 + [4] * 10, [4] * 100).headline


def test_cases_that_a_judges_own_rule_or_a_limit_passed_over_are_excused(nights):
    config = json.dumps({"judges": {"quality": {"when": {"cheap": "fail"}}}})
    assert nights([4] * 100, ["skipped"] * 15 + [4] * 5, config=config, case_limit=20).verdict == "pass"


def test_a_slice_that_dropped_out_is_undecided(nights):
    document = nights([4] * 100, [4] * 80, both={"slices": TOPICS}, slices={"topic": TOPICS["topic"][:80]})
    assert document.verdict == "undecided"
    assert "topic = warranty, on 0 of 20 cases (20 removed)" in document.headline


def test_a_judge_or_criterion_that_vanished_is_undecided(results):
    good = [4] * 10
    base = write_run(results, "base", {"quality": {"helpful": good, "polite": good}, "safety": {"safe": good}})
    new = write_run(results, "new", {"quality": {"helpful": good}, "speed": {"fast": good}})
    document = compare(results, base, new, Gate())
    assert document.verdict == "undecided"
    assert "quality.polite could be compared on 0" in document.headline
    assert "safety is in the baseline but not in this run" in document.headline
    assert "Not in the baseline, so not compared: speed." in document.notes


def test_added_removed_and_edited_cases_are_listed_and_left_out(nights):
    both = {"ids": ["1", "2", "3", "5"], "cases": {"input": ["a", "b", "c", "e"]}}
    document = nights([5] * 4, [1, 5, 1, 5], both=both, ids=["2", "3", "4", "5"], cases={"input": ["B", "c", "d", "e"]})
    assert document.table("changes").rows.rows() == [("removed", "1", "a"), ("edited", "2", "B"), ("added", "4", "d")]
    assert (whole(document)["paired"], whole(document)["difference"]) == (2, 0)


def test_plain_choices_show_the_shift_between_labels(nights):
    document = nights(["Small"] * 8 + ["Large"] * 2, ["Small"] * 5 + ["Large"] * 5)
    assert document.verdict == "pass"
    shifts = document.table("labels").rows["label", "base_share", "new_share", "shift", "gained", "lost"]
    assert shifts.rows() == [("Large", 0.2, 0.5, 0.3, 3, 0), ("Small", 0.8, 0.5, -0.3, 0, 3)]


def test_reading_in_parts_changes_nothing(results):
    rng, ids = np.random.default_rng(0), [f"q{n}" for n in range(90)] + [f"q{n}-2" for n in range(10)]
    cases = {"group_id": [name.split("-")[0] for name in ids]}
    before, after = ({"quality": {"helpful": noisy(rng, np.full(100, 3))}} for _ in range(2))
    base = write_run(results, "base", before, ids=[f"q{n}" for n in range(100)], slices=TOPICS)
    new = write_run(results, "new", after, ids=ids, cases=cases, slices=TOPICS)
    at_once, in_parts = (
        compare(results, base, new, Gate(), top=5),
        compare(results, base, new, Gate(), top=5, at_once=70),
    )
    assert at_once.checks == in_parts.checks
    for one, other in zip(at_once.tables, in_parts.tables, strict=True):
        assert one.rows.equals(other.rows), one.key


def test_noise_seldom_fails_and_a_real_fall_usually_does(tmp_path):
    verdicts, held = simulate(tmp_path, Scenario(100), nights=60)
    assert verdicts["fail"] <= 0.1
    assert min(held.values()) >= 0.9
    assert simulate(tmp_path, Scenario(500, dropping=0.1), nights=20)[0]["fail"] >= 0.85
