"""Reading a model's text as the value that a task asked for, or refusing to."""

import json
import re
from collections.abc import Iterator
from typing import Any

from judge_core.models.protocol import Fault, Remedy, Request, Task

_FIELD = re.compile(r"(?:^|(?<=[\s*#]))(CRITERION|REASONING|SCORE)[ *]*:[ *]*", re.MULTILINE)
_FIELD_AT_LINE_START = re.compile(r"^[ *#-]*(CRITERION|REASONING|SCORE)[ *]*:[ *]*", re.MULTILINE | re.IGNORECASE)
_MOST_BRACES = 200


def read_reply(text: str, request: Request) -> Any:
    """The task's value. Raises Fault when there is none, or more than one."""
    task = request.task
    if task.schema is None:
        return task.read(_after_reasoning(text) if text.lstrip().startswith("<think>") else text)
    try:
        try:
            whole = _DECODER.decode(_unfenced(text))
        except json.JSONDecodeError:
            return _only_value(_after_reasoning(text), request)
        return task.read(_mended(whole, text))
    except (ValueError, RecursionError) as error:
        raise Fault("unreadable", Remedy.ASK_AGAIN, f"The reply could not be read: {error}") from None


def line_format(task: Task) -> str:
    """Instructions for answering closed questions without JSON, in the form that `read_reply` takes."""
    blocks = (
        f"CRITERION: {question.name}\nREASONING: <your reason>\nSCORE: <{' | '.join(map(str, question.choices))}>"
        for question in task.questions
    )
    return "Reply in exactly this form:\n" + "\n\n".join(blocks)


def _unfenced(text: str) -> str:
    return text.strip("`\n ").removeprefix("json").strip()


def _after_reasoning(text: str) -> str:
    answer = text.partition("</think>")[2] if "</think>" in text else text
    if answer.lstrip().startswith("<think>"):
        raise Fault("truncated", Remedy.ASK_AGAIN, "The reply ended inside its reasoning.")
    return answer.strip()


def _only_value(text: str, request: Request) -> Any:
    """The one verdict in a reply with prose around it. Neither the first nor the last of several is safe."""
    found, prose = _objects_in(text)
    values, problem = [], "it holds no verdict"
    for source, candidate in (*found, *_labelled_lines(prose, request.task)):
        try:
            values.append((source, request.task.read(candidate)))
        except ValueError as error:
            problem = str(error)
    if any(value != values[0][1] for _, value in values):
        raise ValueError("it holds conflicting verdicts")
    if not values:
        raise ValueError(problem)
    source, value = values[0]
    if source in request.prompt and source != _unfenced(text):
        raise ValueError("its only verdict is quoted from the case")
    return value


def _objects_in(text: str) -> tuple[list[tuple[str, Any]], str]:
    """The outermost JSON objects with their source text, and the text between them."""
    found: list[tuple[str, Any]] = []
    prose, done, start = "", 0, 0
    for _ in range(_MOST_BRACES):
        if (start := text.find("{", start)) < 0:
            return found, prose + text[done:]
        try:
            value, end = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError:
            start += 1
        else:
            found.append((text[start:end], _mended(value, text)))
            prose, done, start = prose + text[done:start], end, end
    raise ValueError("it holds too many braces to search")


def _labelled_lines(text: str, task: Task) -> Iterator[tuple[str, Any]]:
    if not task.questions:
        return
    parts = (_FIELD if _FIELD.search(text) else _FIELD_AT_LINE_START).split(text)
    names = {question.name.lower(): question.name for question in task.questions}
    current = task.questions[0].name if len(names) == 1 else None
    answers: dict[str, dict[str, str]] = {}
    for label, content in zip(map(str.upper, parts[1::2]), parts[2::2], strict=True):
        line = content.strip().partition("\n")[0].strip("*#` ")
        if label == "CRITERION":
            current = names.get(line.lower())
        elif current and label == "REASONING":
            answers.setdefault(current, {})["reason"] = content.strip("*#` \n")
        elif current and answers.setdefault(current, {}).setdefault("choice", line) != line:
            raise ValueError("it holds conflicting verdicts")
    if answers:
        # A score in the middle of a line may be a quotation, so it is checked against the case by itself.
        aside = re.search(r"(?m)^.*\w.*?(SCORE[ *]*:[ *]*[\w-]+)", text)
        yield aside[1] if aside else text.strip(), answers


def _no_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("it answers the same thing twice")
    return found


def _not_finite(name: str) -> None:
    raise ValueError(f"it holds {name}")


def _mended(value: Any, source: str) -> Any:
    """Half of an escaped emoji is valid JSON but not valid text, and could not be stored."""
    if "\\ud" not in source and "\\uD" not in source:
        return value
    return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))


_DECODER = json.JSONDecoder(object_pairs_hook=_no_repeats, parse_constant=_not_finite, strict=False)
