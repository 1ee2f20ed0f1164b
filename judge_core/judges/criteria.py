"""A rubric's criterion: its scale, how it is put to the model, and what a choice is worth."""

import re
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat, model_validator

from judge_core.judges.rows import FAIL, PASS, verdict_of
from judge_core.models.protocol import Choice, Question
from judge_core.settings import Settings, Share
from judge_core.store.records import CriterionInfo

MOST_LEVELS = 101
Outcome = tuple[str | None, float | None, float | None, str | None]
"""The verdict, score, value and label."""


class Range(Settings):
    low: float = 1
    high: float = 5
    step: PositiveFloat = 1

    @model_validator(mode="after")
    def _whole_steps(self) -> Self:
        steps = (self.high - self.low) / self.step
        if not 1 <= steps < MOST_LEVELS or abs(steps - round(steps)) > 1e-9:
            raise ValueError(f"it must rise from low to high in 1 to {MOST_LEVELS - 1} whole steps")
        return self

    @property
    def levels(self) -> list[int | float]:
        numbers = (round(self.low + self.step * at, 9) for at in range(round((self.high - self.low) / self.step) + 1))
        return [int(number) if number == int(number) else number for number in numbers]


class Option(Settings):
    description: str = ""
    score: Share | None = None
    """What this choice is worth. A choice with no score is neither good nor bad."""


class Example(Settings):
    """A worked example, shown to the model with the criterion."""

    input: str | None = None
    output: str
    choice: str
    reason: str | None = None


def _scale(given: Any) -> Any:
    if isinstance(given, list | tuple) and len(given) == 2:
        return Range(low=given[0], high=given[1])
    if not isinstance(given, str) or given == "binary":
        return Range.model_validate(given) if isinstance(given, dict) else given
    if found := re.fullmatch(r"(-?\d+) *(?:-|\u2013|\.\.|to) *(-?\d+)", given.strip()):
        return Range(low=int(found[1]), high=int(found[2]))
    if given == "likert":
        return Range()
    raise ValueError("write binary, or a range such as 1-5 or {low: 0, high: 1, step: 0.25}")


def _options(given: Any) -> Any:
    given = (
        dict.fromkeys(given) if isinstance(given, list) and all(isinstance(it, str | int) for it in given) else given
    )
    if not isinstance(given, dict):
        return given
    return {label: {"description": it or ""} if isinstance(it, str | None) else it for label, it in given.items()}


Scale = Annotated[Literal["binary"] | Range, BeforeValidator(_scale, str | tuple[float, float] | Range)]
Options = Annotated[
    dict[str, Option],
    Field(min_length=2, max_length=250),
    BeforeValidator(_options, dict[str, Option | str] | list[str]),
]


class Criterion(Settings):
    description: Annotated[str, Field(min_length=1)]
    """The question. On a Likert or binary scale, a higher or passing answer is the good one."""
    scale: Scale | None = None
    """`binary`, or a range such as `1-10`. The default is 1-5."""
    levels: dict[str, str] = {}
    """What some or all of the scale's levels mean."""
    choices: Options | None = None
    """Named choices instead of a scale."""
    weight: NonNegativeFloat = 1.0
    threshold: Share = 0.5
    """The score, from 0 to 1, at which this criterion passes."""
    required: bool | None = None
    """Whether failing it fails `overall` whatever the mean. By default, only a binary criterion is required."""
    steps: list[str] = []
    """Evaluation steps for the model to follow."""
    examples: list[Example] = []
    use_probabilities: bool = False
    """Weight the score by the choices' probabilities, where the model gives them."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.choices and (self.scale or self.levels):
            raise ValueError("give either choices or a scale")
        labels = [str(choice) for choice in self.worth]
        if len({label.strip().casefold() for label in labels} - {""}) < len(labels):
            raise ValueError("choices must not be blank or differ only in letter case")
        if unknown := {*self.levels, *(example.choice for example in self.examples)} - set(labels):
            raise ValueError(f"{', '.join(sorted(unknown))} is not on this scale, which has {', '.join(labels)}")
        return self

    @property
    def range(self) -> Range | None:
        return None if self.choices or self.scale == "binary" else self.scale or Range()

    @property
    def is_required(self) -> bool:
        return self.scale == "binary" if self.required is None else self.required

    @cached_property
    def worth(self) -> dict[Choice, float | None]:
        """Each choice and its score."""
        if span := self.range:
            return {level: (level - span.low) / (span.high - span.low) for level in span.levels}
        return {label: it.score for label, it in self.choices.items()} if self.choices else {PASS: 1.0, FAIL: 0.0}

    @cached_property
    def outcomes(self) -> dict[Choice, Outcome]:
        return {
            choice: (
                str(choice) if self.scale == "binary" else verdict_of(score, self.threshold),
                score,
                score if isinstance(choice, str) else float(choice),
                choice if isinstance(choice, str) else None,
            )
            for choice, score in self.worth.items()
        }

    def weighted(self, choice: Choice, shares: dict[str, float]) -> Outcome:
        """The outcome with the score, and a Likert's value, as the mean over the choices' probabilities."""
        verdict, score, value, label = self.outcomes[choice]
        scored = [(shares.get(str(it), 0.0), worth) for it, worth in self.worth.items() if worth is not None]
        if score is None or not (total := sum(share for share, _ in scored)):
            return verdict, score, value, label
        score = min(1.0, sum(share * worth for share, worth in scored) / total)
        if span := self.range:
            return verdict_of(score, self.threshold), score, span.low + score * (span.high - span.low), label
        return verdict, score, value, label

    def question(self, name: str) -> Question:
        meanings = {label: it.description for label, it in self.choices.items()} if self.choices else self.levels
        text = " ".join([self.description, *self.steps])
        return Question(name, text, {choice: meanings.get(str(choice), "") for choice in self.worth})

    def prompt(self, name: str) -> str:
        span, meanings = self.range, self.question(name).choices
        scale = f"{span.low:g}-{span.high:g}" if span else "one of" if self.choices else "pass or fail"
        lines = [f"{name} ({scale}): {self.description}"]
        lines += [f"  {it}: {text}" if text else f"  {it}" for it, text in meanings.items() if text or self.choices]
        lines += [f"  Step {number}: {step}" for number, step in enumerate(self.steps, 1)]
        lines += [f"  Example: {example.model_dump_json(exclude_none=True)}" for example in self.examples]
        return "\n".join(lines)

    def info(self, name: str) -> CriterionInfo:
        if span := self.range:
            return CriterionInfo(name=name, scale="likert", low=span.low, high=span.high)
        return CriterionInfo(
            name=name, scale="choices" if self.choices else "binary", labels=list(map(str, self.worth))
        )


CriterionOrQuestion = Annotated[
    Criterion,
    BeforeValidator(lambda given: {"description": given} if isinstance(given, str) else given, Criterion | str),
]
