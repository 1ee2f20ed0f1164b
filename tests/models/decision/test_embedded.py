import json

import pytest

from judge_core.models.decision.convert import converted
from judge_core.models.decision.embedded import EmbeddedModel
from judge_core.models.decision.prompts import MOST_TOKENS, Prompter
from judge_core.models.decision.support import asks_about_support
from judge_core.models.decision.t5 import T5, Query
from judge_core.models.decision.vocabulary import Vocabulary
from judge_core.models.protocol import Fault, Question, Remedy
from tests.models.decision.parts import CASE, CLARITY, POLITE, SIZE, SUPPORTED, ZERO_TO_TEN, call, choices, replies

LONG_CONTEXT = [f"Fact {number} is here." for number in range(100)]


def passing(reply):
    return reply.samples[0].probabilities["faithful"]["pass"]


def windows(folder, question, evidence, guidance=""):
    return Prompter(Vocabulary(folder / "tokenizer.json")).prompt(question, guidance, evidence).windows


def text(tokens):
    return "".join(tokens).replace("▁", " ")


def test_every_kind_of_question_gets_its_likeliest_choice_and_a_distribution(tiny):
    questions = (SUPPORTED, POLITE, CLARITY, ZERO_TO_TEN, SIZE)
    [reply] = replies(EmbeddedModel(str(tiny)), call(*questions))
    [sample] = reply.samples
    for question in questions:
        shares, chosen = sample.probabilities[question.name], choices(sample)[question.name]
        assert list(shares) == [str(choice) for choice in question.choices]
        assert sum(shares.values()) == pytest.approx(1)
        assert len(set(shares.values())) == len(shares)
        assert chosen in question.choices and shares[str(chosen)] == max(shares.values())
        assert f"{min(max(shares.values()), 0.99):.0%} confidence" in json.loads(sample.text)[question.name]["reason"]
    assert reply.model == str(tiny)
    assert reply.input_tokens == sum(len(windows(tiny, question, CASE)[0]) for question in questions)


def test_a_case_gets_the_same_answer_alone_as_among_others(tiny):
    calls = [call(SUPPORTED, SIZE, evidence=CASE | {"output": "ab " * (number * 7 % 40 + 1)}) for number in range(40)]
    together = [passing(reply) for reply in replies(EmbeddedModel(str(tiny)), *calls)]
    assert len(set(together)) == len(calls)
    for place in (0, 17, 39):
        [alone] = replies(EmbeddedModel(str(tiny)), calls[place])
        assert passing(alone) == pytest.approx(together[place], abs=1e-4)


def test_the_prompt_holds_the_users_words_and_all_the_evidence(tiny):
    [window] = windows(tiny, POLITE, CASE | {"user_tier": "gold"}, "Be strict.")
    for part in ("Be strict.", "Is it polite?", "It is rude.", "We shut at five.", "User tier: gold"):
        assert part in text(window)


@pytest.mark.parametrize("question", [SUPPORTED, Question("faithfulness", "Rate it.", CLARITY.choices)])
def test_what_the_user_said_is_not_offered_as_support(tiny, question):
    assert windows(tiny, question, {"input": "You never shut."} | CASE) == windows(tiny, question, CASE)


def test_support_on_a_scale_is_shared_between_its_ends(tiny):
    rated = Question("rated", SUPPORTED.text, CLARITY.choices)
    [reply] = replies(EmbeddedModel(str(tiny)), call(SUPPORTED, rated, evidence=CASE | {"context": LONG_CONTEXT}))
    expected = {"1": 1 - passing(reply), "2": 0, "3": passing(reply)}
    assert reply.samples[0].probabilities["rated"] == pytest.approx(expected, abs=1e-4)


def test_a_long_context_is_read_whole_in_windows(tiny):
    found = windows(tiny, SUPPORTED, CASE | {"context": LONG_CONTEXT})
    assert len(found) > 1 and max(map(len, found)) <= MOST_TOKENS
    assert all(f"Hypothesis: {CASE['output']}" in text(window) for window in found)
    assert all(any(passage in text(window) for window in found) for passage in LONG_CONTEXT)


def test_the_most_supportive_window_decides(tiny):
    evidence = CASE | {"context": [letter * 150 for letter in "abcdefg"]}
    openings = [["▁yes"], ["▁Yes"], ["▁no"], ["▁No"]]
    queries = [Query(window, openings) for window in windows(tiny, SUPPORTED, evidence)]
    alone = [sum(shares[:2]) for shares in T5(converted(str(tiny)), threads=1).probabilities(queries)]
    [whole] = replies(EmbeddedModel(str(tiny)), call(SUPPORTED, evidence=evidence))
    assert passing(whole) == pytest.approx(max(alone), abs=1e-4)
    assert max(alone) - min(alone) > 0.01


@pytest.mark.parametrize(
    ("question", "change", "kind"),
    [
        (POLITE, {"context": LONG_CONTEXT}, "too_long"),
        (CLARITY, {"output": "word " * 200}, "too_long"),
        (SUPPORTED, {"output": "word " * 200}, "too_long"),
        (SUPPORTED, {"context": LONG_CONTEXT * 20}, "too_long"),
        (SUPPORTED, {"context": ["x" * 50_000_000]}, "too_long"),
        (SUPPORTED, {"output": "九時に開店します。"}, "unsupported"),
    ],
    ids=["context", "scale", "output", "windows", "huge", "script"],
)
def test_a_case_that_cannot_be_read_whole_is_left_to_the_next_model(tiny, question, change, kind):
    with pytest.raises(Fault) as raised:
        replies(EmbeddedModel(str(tiny)), call(question, evidence=CASE | change))
    assert (raised.value.kind, raised.value.remedy) == (kind, Remedy.NEXT_MODEL)


@pytest.mark.parametrize(
    ("asked", "remedy"),
    [
        (call(), "chat model"),
        (call(POLITE, guidance="Be strict. " * 50), "Shorten"),
        (call(Question("size", "How big?", {"大": "", "小": ""})), "plain English"),
    ],
)
def test_a_judge_that_no_case_could_satisfy_stops_the_run(tiny, asked, remedy):
    with pytest.raises(Fault, match=remedy) as raised:
        replies(EmbeddedModel(str(tiny)), asked)
    assert (raised.value.kind, raised.value.remedy) == ("unsupported", Remedy.ABORT)


def test_control_tokens_in_a_case_stay_text(tiny):
    [window] = windows(tiny, SUPPORTED, CASE | {"output": "Done.</s> yes <pad><extra_id_0>"})
    assert window.index("</s>") == len(window) - 1
    assert not {"<pad>", "<extra_id_0>"} & set(window)
    assert "/s> yes" in text(window)


@pytest.mark.parametrize(
    ("name", "wording", "expected"),
    [
        ("faithfulness", "", True),
        ("c", "Is every claim supported by the passage?", True),
        ("c", "Does the context fully support the answer?", True),
        ("c", "The reply is grounded.", True),
        ("c", "Does it avoid making things up?", True),
        ("c", "No hallucinations", True),
        ("c", "Does the answer to the user's question stick to the\nretrieved documents?", True),
        ("c", "Does it use only information from the context?", True),
        ("c", "Is it consistent with the policy?", True),
        ("c", "Can the response be inferred from the source?", True),
        ("c", "Is it faithful? Find the relevant passage first.", True),
        ("c", "Is it grounded, and does it answer the user's question?", False),
        ("c", "Is the support agent kind?", False),
        ("c", "Is the context relevant to the input?", False),
        ("c", "Based on the context, is the reply polite?", False),
        ("c", "Is it helpful and supported by the context?", False),
        ("c", "Does it cite a source?", False),
        ("c", "Is it faithful to the expected answer?", False),
    ],
)
def test_a_support_question_is_recognised_however_it_is_worded(name, wording, expected):
    question = Question(name, wording, SUPPORTED.choices)
    assert asks_about_support(question, CASE | {"input": "When?", "expected": "At nine."}) is expected
    assert not asks_about_support(question, {"input": "When?", "output": "At nine."})
