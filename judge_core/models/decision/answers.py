"""What all decision models share: reading a task's questions, and writing probabilities as a rubric's reply."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import orjson

from judge_core.models.protocol import Choice, Fault, Question, Remedy, Sample, Task

Shares = Mapping[Choice, float]
"""The probability of each of a question's choices."""

_ROUNDING = 0.05
"""How far from 1 a provider's probabilities may add up."""


def questions_of(task: Task, model: str) -> tuple[Question, ...]:
    if not task.questions:
        raise unsupported(
            f"{model} is a decision model: it picks among a rubric's choices and writes no text, which this judge "
            "needs. Give the judge a chat model, or make it a rubric."
        )
    return task.questions


def unsupported(message: str) -> Fault:
    """The judge asks for something that the model can do for no case."""
    return Fault("unsupported", Remedy.ABORT, message)


def check_count(things: str, count: int, most: int, model: str) -> None:
    if count > most:
        raise unsupported(f"{model} takes at most {most} {things}, not {count}. Use fewer, or a chat model.")


def is_binary(question: Question) -> bool:
    return set(question.choices) == {"pass", "fail"}


def is_scale(question: Question) -> bool:
    return not any(isinstance(choice, str) for choice in question.choices)


def as_yes_or_no(question: Question) -> str:
    """A binary question's text, followed by what its answers mean where the rubric says."""
    meanings = (("Yes", question.choices["pass"]), ("No", question.choices["fail"]))
    return "\n".join([question.text, *(f"{word} means: {meaning}" for word, meaning in meanings if meaning)])


def binary_shares(yes: float) -> Shares:
    return {"pass": yes, "fail": 1 - yes}


def sample_of(questions: Sequence[Question], shares: Sequence[Shares]) -> Sample:
    """The reply that a chat model would give. Raises ValueError unless each question has a whole distribution."""
    reply, probabilities = {}, {}
    for question, given in zip(questions, shares, strict=True):
        whole = _distribution(question, given)
        # An even split between pass and fail is no reason to pass.
        choice = max(whole, key=lambda choice: (whole[choice], choice == "fail"))
        confidence = "over 99%" if whole[choice] > 0.99 else f"{whole[choice]:.0%}"
        reply[question.name] = {"reason": f"The model chose {choice} with {confidence} confidence.", "choice": choice}
        probabilities[question.name] = {str(choice): share for choice, share in whole.items()}
    return Sample(orjson.dumps(reply).decode(), probabilities=probabilities)


def _distribution(question: Question, given: Shares) -> dict[Choice, float]:
    total = sum(given.values())
    in_range = all(0 <= share <= 1 for share in given.values())
    if not (in_range and abs(total - 1) <= _ROUNDING and given.keys() <= question.choices.keys()):
        raise ValueError(f"the probabilities for {question.name} are not a distribution over its choices")
    return {choice: given.get(choice, 0) / total for choice in question.choices}


def hosted_sample(questions: Sequence[Question], body: dict[str, Any], read: Callable[[], list[Shares]]) -> Sample:
    """A provider's reply of the wrong shape was still billed, so it is kept as an unreadable sample."""
    try:
        return sample_of(questions, read())
    except (AttributeError, LookupError, TypeError, ValueError):
        return failed_sample(body, "unreadable")


def failed_sample(body: dict[str, Any], error: str) -> Sample:
    return Sample(orjson.dumps(body).decode(), error=error)
