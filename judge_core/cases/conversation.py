"""One conversation from a session's rows, which may each repeat what was said before."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from judge_core.cases import cells
from judge_core.cases.formats.records import to_json

Message = dict[str, Any]
INSTRUCTIONS = ("system", "developer")


class Turn(NamedTuple):
    """What makes two messages the same. Logs differ in the other keys from one row to the next."""

    role: str
    text: str
    calls: str

    @property
    def is_spoken(self) -> bool:
        return self.role in ("user", "assistant") and bool(self.text)


def conversation(rows: Iterable[tuple[str | None, str | None, str | None]]) -> str | None:
    """JSON for rows of (messages, input, output). Unreadable messages are passed on, to make the session invalid."""
    whole: list[Message] = []
    history: list[Turn] = []
    instructions: set[Turn] = set()
    for cell, question, answer in rows:
        if (messages := [] if cell is None else cells.chat(cell)) is None:
            return cell
        turns = [_turn(message) for message in messages]
        said = [turn for turn in turns if turn.role not in INSTRUCTIONS]
        repeated = _repeated(history, said)
        history += said[repeated:]
        for message, turn in zip(messages, turns, strict=True):
            if turn.role not in INSTRUCTIONS:
                is_new = (repeated := repeated - 1) < 0
            elif is_new := turn not in instructions:
                instructions.add(turn)
            if is_new:
                whole.append(message)
        for role, text in _untold(said, question or "", answer or ""):
            whole.append({"role": role, "content": text})
            history.append(Turn(role, text.strip(), ""))
    return to_json(whole) if whole else None


def _turn(message: Message) -> Turn:
    calls = message.get("tool_calls")
    functions = [c.get("function") if isinstance(c, dict) else c for c in calls] if isinstance(calls, list) else None
    return Turn(message["role"].lower(), cells.message_text(message).strip(), to_json(functions) if functions else "")


def _untold(said: list[Turn], question: str, answer: str) -> list[tuple[str, str]]:
    """The row's input and output as turns, where its messages do not hold them."""
    last = {turn.role: turn.text for turn in said if turn.text}
    if answer.strip() == last.get("assistant") or (said and not answer):
        return []
    is_asked = bool(said) and (said[-1].role != "assistant" or question.strip() == last.get("user"))
    turns = [("assistant", answer)] if is_asked else [("user", question), ("assistant", answer)]
    return [(role, text) for role, text in turns if text]


def _repeated(history: list[Turn], said: list[Turn]) -> int:
    """How many of a row's first turns are history: all of it, its last few turns, or it without the tool calls."""
    if not history or not said:
        return 0
    if overlap := _overlap(history, said):
        return overlap
    spoken = [index for index, turn in enumerate(said) if turn.is_spoken]
    if sum(said[index].role == "user" for index in spoken) < 2:
        return 0
    old, new = [turn[:2] for turn in history if turn.is_spoken], [said[index][:2] for index in spoken]
    # Where a reply was made again or edited, the row agrees with the history only up to it.
    same_start = next((n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))
    count = max(_overlap(old, new), same_start)
    return spoken[count - 1] + 1 if count else 0


def _overlap(old: list[Any], new: list[Any]) -> int:
    """The most turns that end `old` and start `new`. A lone exchange that recurs was really said twice."""
    most = min(len(old), len(new) if len(new) > 2 else len(new) - 1)
    return next((n for n in range(most, 0, -1) if old[-n] == new[0] and old[-n:] == new[:n]), 0)
