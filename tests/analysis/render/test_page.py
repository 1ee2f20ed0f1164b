import json

import pytest

from judge_core.analysis.gate import decide
from judge_core.analysis.render import case_table
from judge_core.analysis.render.files import write_files
from judge_core.suite.gate import Gate
from tests.awkward_text import AWKWARD
from tests.browser import CHROMIUM, chromium, settled
from tests.synthetic import new_store, write_run

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="the HTML page's tests need chromium on PATH")
SIZE = 600


def written(store, folder, run, baseline=None):
    decision = decide(store, run, Gate(), baseline)
    documents = [decision.report, decision.comparison] if baseline else [decision.report]
    write_files(store, documents, run, baseline, folder / "page.html", None)
    return folder / "page.html"


@pytest.fixture(scope="module")
def visit():
    """Opens a file, and in the end fails if a page raised an error or asked for anything but itself."""
    faults = []
    with chromium() as browser:
        page = browser.new_page(offline=True)
        page.set_default_timeout(20_000)
        page.on("pageerror", faults.append)
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda request: request.is_navigation_request() or faults.append(request.url))

        def go(path, width=1200):
            page.set_viewport_size({"width": width, "height": 800})
            page.goto(path.as_uri())
            settled(page)
            return page

        yield go
    assert faults == []


@pytest.fixture(scope="module")
def comparison(tmp_path_factory):
    """Refunds, the last 50 cases, fall from 5 to 2. Each of the first six has a fate of its own."""
    folder = tmp_path_factory.mktemp("comparison")
    store = new_store(folder / "store")
    ids, slices = [f"case-{n}" for n in range(SIZE)], {"topic": ["orders"] * (SIZE - 50) + ["refunds"] * 50}
    before, after = [5, 5, 5, 5, 3] + [5] * (SIZE - 5), [5, 1, "timeout", 1, 5] + [5] * (SIZE - 55) + [2] * 50
    inputs = [f"Question {n}?" for n in range(SIZE)]
    base = write_run(store, "old", {"quality": {"helpful": before}}, ids=ids, slices=slices, cases={"input": inputs})
    new = write_run(
        store,
        "new",
        {"quality": {"helpful": after}},
        ids=["fresh", *ids[1:]],
        slices=slices,
        cases={"input": [inputs[0], "Another question?", *inputs[2:]]},
        rows={"fallback": [n == 3 for n in range(SIZE)]},
    )
    return written(store, folder, new, base)


def listed(page):
    settled(page)
    return page.locator(".case-name b").all_text_contents()


def test_the_verdict_is_on_top_with_the_plots_below(visit, comparison):
    page = visit(comparison)
    assert page.text_content("header .badge") == "Failed"
    assert "refunds" in page.text_content("h1")
    row = page.locator("[data-table=differences] tr.worse", has_text="refunds").first
    axis, dot = row.locator(".range").bounding_box(), row.locator(".range b").bounding_box()
    assert axis["x"] < dot["x"] + dot["width"] / 2 < axis["x"] + axis["width"] / 4
    assert page.locator("[data-table=trend] figure").first.locator("circle").count() == 2
    bars = page.locator("[data-table=distribution] figure").first.locator("[title$=cases]:not(a)")
    assert [bar.get_attribute("title") for bar in bars.all()][:3] == ["0: 2 cases", "0.25: 50 cases", "0.5: 0 cases"]


def test_each_kind_of_change_can_be_listed(visit, comparison):
    page = visit(comparison)
    fates = {"added": "fresh", "removed": "case-0", "edited": "case-1", "lost": "case-2", "unlike": "case-3"}
    for shift, case in (fates | {"better": "case-4"}).items():
        page.select_option("[name=shift]", shift)
        assert listed(page) == [case]
    page.select_option("[name=shift]", "worse")
    assert settled(page).endswith("of 50 cases")


def test_the_case_table_leaves_out_a_panel_without_a_member_as_the_gate_does(visit, results, tmp_path):
    base = write_run(results, "base", {"jury": {"helpful": [5, 5]}})
    short = {"model": ["large", "b"], "requested_model": ["large", "b"]}
    new = write_run(results, "new", {"jury": {"helpful": [1, 1]}}, rows=short)
    new = new.model_copy(update={"judges": [new.judges[0].model_copy(update={"kind": "panel"})]})
    page = visit(written(results, tmp_path, new, base))
    page.select_option("[name=shift]", "unlike")
    assert listed(page) == ["case-1"]


def test_a_case_opens_to_both_outputs_and_both_reasons_side_by_side(visit, comparison):
    page = visit(comparison)
    page.click(".case summary")
    before, after = page.locator(".pair .text").all()
    assert (before.text_content(), after.text_content()) == tuple(
        f"The answer to case-550 in {run}." for run in ("old", "new")
    )
    assert before.bounding_box()["y"] == after.bounding_box()["y"]
    marks = page.text_content(".marks")
    for text in ["5 of 5", "got pass for helpful in old", "2 of 5", "got fail for helpful in new"]:
        assert text in marks


def test_search_reaches_every_case_and_its_reasons(visit, comparison):
    page = visit(comparison)
    for query, cases in {
        "QUESTION 549?": ["case-549"],
        '"got invalid"': ["case-2"],
        '"invalid got"': [],
        ".*": [],
    }.items():
        page.fill("[name=query]", query)
        assert listed(page) == cases
    assert settled(page) == "No case matches"


def test_a_slice_in_a_table_lists_its_cases_page_by_page(visit, comparison):
    page = visit(comparison)
    page.click("[data-table=slices] a[data-value=refunds]")
    assert settled(page) == "1\u201325 of 50 cases"
    page.click("#next")
    assert listed(page) == [f"case-{n}" for n in range(575, 600)]
    assert page.is_disabled("#next")
    page.click("[type=reset]")
    page.fill("[name=under]", "0.1")
    assert sorted(listed(page)) == ["case-1", "case-3"]


def test_a_phone_needs_no_sideways_scrolling(visit, comparison):
    page = visit(comparison, width=360)
    page.click(".case summary")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_case_text_stays_text(visit, tmp_path):
    store, text = new_store(tmp_path / "store"), " ".join(AWKWARD)
    judges = {text: {text: [1] * len(AWKWARD), "kind": [f"A{label}" for label in AWKWARD]}}
    cases = {"input": AWKWARD, "output": text, "context": [[text]] * len(AWKWARD), "metadata": json.dumps({text: text})}
    run = write_run(
        store, "run", judges, ids=AWKWARD, slices={text: AWKWARD}, cases=cases, rows={"reason": text}, suite=text
    )
    page = visit(written(store, tmp_path, run))
    assert sorted(listed(page)) == sorted(AWKWARD)
    page.click(".case summary")
    assert page.locator(".case-body .text").all_text_contents().count(text) == 4
    page.fill("[name=query]", "onerror")
    assert len(listed(page)) == len(AWKWARD)
    assert page.evaluate(
        "[window.ran, document.images.length, document.querySelectorAll('script:not([type])').length]"
    ) == [None, 0, 0]


def test_a_pairwise_judges_outputs_stand_side_by_side(visit, tmp_path):
    store = new_store(tmp_path / "store")
    cases = {"output": "Ours.", "metadata": '{"their/answer": "Theirs.", "id": 12345678901234567890}'}
    config = json.dumps({"judges": {"duel": {"a": "output", "b": "their/answer"}}})
    run = write_run(store, "run", {"duel": {"preference": [1.0]}}, cases=cases, config=config)
    run = run.model_copy(update={"judges": [run.judges[0].model_copy(update={"kind": "pairwise"})]})
    page = visit(written(store, tmp_path, run))
    page.click(".case summary")
    assert page.locator(".pair .text").all_text_contents() == ["Ours.", "Theirs."]
    assert page.locator(".field .text").last.text_content() == "id: 12345678901234567890"


def test_a_new_judge_on_the_same_cases_is_not_comparable(visit, tmp_path):
    store = new_store(tmp_path / "store")
    base = write_run(store, "old", {"quality": {"helpful": [5]}})
    run = write_run(store, "new", {"rag": {"faithful": [0.5]}}, rows={"detail": '{"claims": [{"supported": false}]}'})
    page = visit(written(store, tmp_path, run, base))
    assert page.locator(".standing .badge").first.text_content() == "not comparable"
    page.click(".case summary")
    assert "supported: false" in page.text_content(".marks")


def test_past_its_limits_the_page_keeps_the_worst_cases_and_says_what_it_cut(visit, tmp_path, monkeypatch):
    monkeypatch.setattr(case_table, "MOST_CASES", 2)
    monkeypatch.setitem(case_table.TEXT_LIMITS, "text_budget", 1500)
    store = new_store(tmp_path / "store")
    run = write_run(store, "run", {"quality": {"helpful": [5, 2, 1]}}, cases={"output": "x" * 1000})
    page = visit(written(store, tmp_path, run))
    assert listed(page) == ["case-2", "case-1"]
    assert "the 2 of 3 cases" in page.text_content("#cases")
    for summary in page.locator(".case summary").all():
        summary.click()
    whole, cut = page.locator(".field", has_text="Output").locator(".text").all_text_contents()
    assert whole == "x" * 1000
    assert cut == "x" * 200 + case_table.CUT_MARK
    assert "a search does not reach" in page.text_content("#cases")
