"""Which of a dataset's columns plays which role, and what the other columns are called."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from pydantic import Field

from judge_core.errors import UsageError
from judge_core.settings import Settings

FIELDS = ("id", "input", "output", "expected", "context", "messages", "expected_verdict")
# An earlier group wins over a later one. Two columns in the winning group are ambiguous.
USUAL_NAMES = {
    "id": ["id", "case_id test_case_id test_id sample_id example_id"],
    "input": ["input", "user_input question query prompt"],
    "output": ["output actual_output", "response answer completion prediction model_output generated_answer"],
    "expected": [
        "expected expected_output",
        "expected_answer expected_response reference_answer ground_truth ideal",
        "reference ground_truths",
    ],
    "context": ["retrieval_context retrieved_contexts retrieved_context", "context contexts", "passages"],
    "messages": ["messages"],
    "expected_verdict": ["expected_verdict"],
    "session": ["session_id", "session", "conversation_id", "thread_id"],
    "time": ["timestamp", "start_time", "started_at", "created_at", "time"],
}


class Columns(Settings):
    """The dataset's column for each role, where its name is not one of the usual ones."""

    id: str | None = None
    """A unique name for each case. Without one, the id comes from the input."""
    input: str | None = None
    """What was asked."""
    output: str | None = None
    """The answer to judge."""
    expected: str | None = None
    """The reference answer."""
    context: str | None = None
    """The retrieved passages."""
    messages: str | None = None
    """The conversation, in OpenAI's form."""
    expected_verdict: str | None = None
    """The verdict that the judge should reach: pass or fail."""
    session: str | None = None
    """What groups rows into one conversation."""
    time: str | None = None
    """What puts a session's rows in order."""
    context_separator: str | None = Field(None, min_length=1)
    """The text between passages in one cell. Without it, a cell that is not a list is one passage."""
    sheet: str | None = None
    """The sheet to read, where a workbook has several with cases."""

    def mapped(self) -> dict[str, str]:
        """The roles that the suite maps, with their columns."""
        return {role: name for role in USUAL_NAMES if (name := getattr(self, role)) is not None}

    def candidates(self, roles: Iterable[str] = USUAL_NAMES) -> set[str]:
        """The plain form of every name that could fill one of these roles."""
        mapped = self.mapped()
        names = ([mapped[role]] if role in mapped else " ".join(USUAL_NAMES[role]).split() for role in roles)
        return {plain(name) for group in names for name in group}


def plain(name: str) -> str:
    """A name without its letter case, spacing or punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name)).casefold() or name


def spelled_like(name: str, names: Iterable[str]) -> list[str]:
    """The column of exactly this name, else those that differ from it only in case and spacing."""
    alike = [other for other in names if plain(other) == plain(name)]
    return [name] if name in alike else alike


def find_roles(names: Sequence[str], columns: Columns, source: str) -> dict[str, str]:
    """Each role that one of these columns fills."""
    roles = {}
    for role, name in columns.mapped().items():
        if not (found := spelled_like(name, names)):
            raise UsageError(f"`columns.{role}` is {name!r}, but {source} has no such column. It has {listed(names)}.")
        roles[role] = _only(found, role, source)
    free = {name: plain(name) for name in names if name not in roles.values()}
    for role, groups in USUAL_NAMES.items():
        for group in () if role in roles else groups:
            usual = set(map(plain, group.split()))
            if found := [name for name in free if free[name] in usual]:
                roles[role] = _only(found, role, source) if role in FIELDS else found[0]
                break
    return roles


def _only(found: Sequence[str], role: str, source: str) -> str:
    if len(found) > 1:
        raise UsageError(
            f"In {source}, {' and '.join(map(repr, found))} could each be the {role}. "
            f"Say which in the suite, for example `columns: {{{role}: {found[0]}}}`."
        )
    return found[0]


def frame_names(names: Iterable[str]) -> dict[str, str]:
    """What the user's other columns are called in a case frame: their own names, unless those are taken.

    SQL ignores letter case, so `Context` is as taken as `context`.
    """
    taken, result = set(FIELDS), {}
    for position, name in enumerate(names, 1):
        stem = (name.strip("_") if name.startswith("__") else name).strip() or f"column_{position}"
        stem = f"original_{stem}" if stem.lower() in FIELDS else stem
        result[name] = unused(stem, taken)
    return result


def unused(stem: str, taken: set[str]) -> str:
    """`stem`, numbered if `taken` has it in lower case. The result is added to `taken`."""
    name, number = stem, 1
    while name.lower() in taken:
        number += 1
        name = f"{stem}_{number}"
    taken.add(name.lower())
    return name


def listed(names: Sequence[str], most: int = 40) -> str:
    shown = ", ".join(repr(name[:60]) for name in names[:most])
    return shown + (f" and {len(names) - most} more" if len(names) > most else "")
