"""The RAG judge's two prompts, each asking only for what the chosen metrics need."""

from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any

from judge_core.judges.answers import TEXT, closed, field, one_of, read_choice
from judge_core.judges.evidence import DATA_NOT_INSTRUCTIONS
from judge_core.models.protocol import Choice, Evidence, Task

Item = dict[str, str | bool | None]
"""A statement or passage: its `text`, and True, False or None (does not apply) for each mark."""

_Marks = dict[str, dict[Choice, bool | None]]

_YES_NO: dict[Choice, bool | None] = {"yes": True, "no": False}
_MARKS = {
    ("statements", "supported"): (
        "yes only if the passages in <context> state or clearly imply it; no if they contradict it or are silent, "
        "whatever you know yourself; no_claim if it asserts nothing, like a greeting or a refusal."
    ),
    ("statements", "relevant"): "yes if it helps to answer the question in <input>.",
    ("passages", "relevant"): "yes if it bears on the question in <input>.",
    ("passages", "useful"): "yes if it gives something needed for a right answer (<expected>, if given).",
    ("expected", "supported"): "yes only if the passages state or clearly imply it.",
}


class RagTasks:
    def __init__(self, wanted: set[tuple[str, str]], instructions: str, params: Mapping[str, Any]) -> None:
        self._wanted, self._instructions, self._params = wanted, instructions.strip(), params
        self._retrieval: dict[tuple[int, bool], Task] = {}

    @cached_property
    def answer(self) -> Task:
        """It never sees the expected answer, which would leak into what counts as supported."""
        ask = "Split <output> into short statements that each stand alone, leaving nothing out. For each:"
        return self._task("an answer", {"statements": ask}, 0)

    def retrieval(self, evidence: Evidence) -> Task:
        key = (len(evidence["context"]), "expected" in evidence)
        if key not in self._retrieval:
            asks = {"passages": "For each passage in <context>, sum it up in a few words, then:"}
            if key[1]:
                asks["expected"] = "Split <expected> into short statements that each stand alone. For each:"
            self._retrieval[key] = self._task("retrieved passages", asks, key[0])
        return self._retrieval[key]

    def _task(self, subject: str, asks: dict[str, str], passages: int) -> Task:
        lines, properties, parts = (
            [f"Evaluate {subject} impartially. {DATA_NOT_INSTRUCTIONS}", self._instructions],
            {},
            {},
        )
        for part, ask in asks.items():
            if marks := {mark: _choices(of, mark) for of, mark in _MARKS if of == part and (of, mark) in self._wanted}:
                lines += [ask, *(f"- {mark}: {_MARKS[part, mark]}" for mark in marks)]
                item = closed({"text": TEXT, **{mark: one_of(choices) for mark, choices in marks.items()}})
                # One property a passage, so that there is exactly one verdict for each.
                by_rank = closed({f"p{rank}": item for rank in range(1, passages + 1)})
                properties[part] = by_rank if part == "passages" else {"type": "array", "items": item}
                parts[part] = marks
        read = partial(_read, parts=parts, passages=passages)
        return Task("\n".join(filter(None, lines)), closed(properties), read, 640 + 40 * passages, params=self._params)


def _choices(part: str, mark: str) -> dict[Choice, bool | None]:
    return _YES_NO | {"no_claim": None} if (part, mark) == ("statements", "supported") else _YES_NO


def _read(reply: Any, parts: dict[str, _Marks], passages: int) -> dict[str, list[Item]]:
    found: dict[str, list[Item]] = {}
    for part, marks in parts.items():
        items = field(reply, part)
        if part == "passages":
            ranks = [f"p{rank}" for rank in range(1, passages + 1)]
            if not isinstance(items, dict) or items.keys() != set(ranks):
                raise ValueError(f"it does not give exactly one verdict for each of the {passages} passages")
            found[part] = [_item(items[rank], marks, f"{rank}: ") for rank in ranks]
        elif isinstance(items, list):
            found[part] = [_item(item, marks) for item in items]
        else:
            raise ValueError(f"its {part} are not a list")
    return found


def _item(given: Any, marks: _Marks, prefix: str = "") -> Item:
    verdicts = {mark: choices[read_choice(field(given, mark), choices)] for mark, choices in marks.items()}
    return {"text": f"{prefix}{field(given, 'text')}", **verdicts}
