import pytest

from judge_core import judge
from judge_core.judges.rag import average_precision
from tests.fake_provider import completion

CASE = {"input": "When?", "output": "At nine.", "expected": "REFERENCE", "context": ["one", "two", "three", "four"]}
ANSWER = {
    "statements": [
        {"text": "Hello!", "supported": "no_claim", "relevant": "no"},
        {"text": "It leaves at nine.", "supported": "yes", "relevant": "yes"},
        {"text": "It is free.", "supported": "no", "relevant": "no"},
        {"text": "It leaves daily.", "supported": "yes", "relevant": "yes"},
    ]
}
MARKS = [("no", "no"), ("yes", "yes"), ("yes", "no"), ("yes", "yes")]
PASSAGES = {f"p{rank}": {"text": "t", "relevant": a, "useful": b} for rank, (a, b) in enumerate(MARKS, 1)}
RETRIEVAL = {
    "passages": PASSAGES,
    "expected": [{"text": "s", "supported": it} for it in ("yes", "no", "no", "no", "no")],
}


def judged(project, answer=ANSWER, retrieval=RETRIEVAL, metrics=None, **changes):
    project.provider.script = lambda request: completion(
        answer if "statements" in request.schema["properties"] else retrieval
    )
    return judge({"kind": "rag", "metrics": metrics}, model=project.model(), **(CASE | changes))


def test_five_metrics_from_two_calls_match_the_sums_on_paper(project):
    result = judged(project)
    assert {name: it.score for name, it in result.scores.items()} == {
        "faithfulness": 2 / 3,
        "answer_relevancy": 2 / 4,
        "contextual_relevancy": 3 / 4,
        "contextual_precision": (1 / 2 + 2 / 4) / 2,
        "contextual_recall": 1 / 5,
    }
    assert result.overall == pytest.approx((2 / 3 + 0.5 + 0.75 + 0.5 + 0.2) / 5)
    assert result["faithfulness"].reason == "2 of 3 claims are supported. Not: It is free."
    assert result["faithfulness"].detail[1] == {"text": "It is free.", "supported": False}
    seen = sorted(("At nine." in it.prompt, "REFERENCE" in it.prompt) for it in project.provider.requests)
    assert seen == [(False, True), (True, False)]


@pytest.mark.parametrize(
    ("hits", "expected"), [("110", 1), ("011", (1 / 2 + 2 / 3) / 2), ("101", (1 + 2 / 3) / 2), ("000", 0)]
)
def test_precision_is_the_mean_at_each_useful_rank(hits, expected):
    assert average_precision([hit == "1" for hit in hits]) == pytest.approx(expected)


def test_nothing_to_check_is_skipped_never_a_perfect_score(project):
    result = judged(project, {"statements": []}, {"passages": PASSAGES}, output="Not sure.", expected=None)
    skipped = {name for name, it in result.scores.items() if (it.verdict, it.score) == ("skipped", None)}
    assert skipped == {"faithfulness", "answer_relevancy", "contextual_recall"}
    assert judged(project, {"statements": []}, metrics=["faithfulness"]).verdict == "skipped"


def test_blank_context_is_invalid(project):
    result = judged(project, context=[""])
    assert (result.verdict, result["faithfulness"].error) == ("invalid", "missing_context")
    assert not project.provider.requests


@pytest.mark.parametrize(
    "passages", [{"p1": PASSAGES["p1"]}, PASSAGES | {"p5": PASSAGES["p1"]}, PASSAGES | {"p2": {"text": "t"}}]
)
def test_each_passage_needs_exactly_one_verdict(project, passages):
    result = judged(project, retrieval=RETRIEVAL | {"passages": passages})
    assert (result["contextual_precision"].error, result["faithfulness"].score, result.overall) == (
        "unreadable",
        2 / 3,
        None,
    )


def test_a_claim_with_no_verdict_does_not_count_as_supported(project):
    result = judged(
        project, {"statements": [{"text": "a", "supported": "yes"}, {"text": "b"}]}, metrics=["faithfulness"]
    )
    assert result.verdict == "invalid"


def test_only_what_the_metrics_need_is_sent(project):
    assert list(judged(project, metrics=["answer_relevancy"]).scores) == ["answer_relevancy"]
    (request,) = project.provider.requests
    assert "<context>" not in request.system + request.prompt
