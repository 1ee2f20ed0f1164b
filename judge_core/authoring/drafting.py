"""Having the suite's model draft a judge from a question, or suggest judges from cases. Nothing is written here."""

from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import polars as pl

from judge_core.authoring.catalog import alone
from judge_core.authoring.prompts import COLUMNS, draft_task, suggest_task
from judge_core.authoring.use import instrument_of
from judge_core.authoring.writer import BATCH, Writer, fence_cases, sample, shown
from judge_core.cases.dataset import Dataset
from judge_core.errors import UsageError
from judge_core.judges.rubric import Rubric
from judge_core.models.protocol import Evidence
from judge_core.store.store import Store
from judge_core.store.versions import Instrument, Versions, saved_names
from judge_core.suite.load import WrittenSuite
from judge_core.suite.spec import Suite

MOST_EXAMPLES, MOST_JUDGES, MOST_QUESTION = 50, 8, 4000
_STAND_IN = {"kind": "condition", "passes_when": "true"}
_SURVEYED = 1000
"""How many cases are looked at to tell which columns a judge can rely on."""


@dataclass(frozen=True)
class Draft:
    """A judge that has not been saved."""

    name: str
    instrument: Instrument
    note: str
    """Where it came from."""
    cases: list[dict[str, Any]] = field(default_factory=list)
    """Those that show the need for it: id, input and output."""


@dataclass(frozen=True)
class Drafts:
    drafts: list[Draft]
    facts: dict[str, Any]


def draft(
    written: WrittenSuite,
    store: Store,
    question: str,
    *,
    name: str | None = None,
    dataset: Any = None,
    examples: int = 6,
    model: str | None = None,
) -> Drafts:
    """A judge for a question in plain words. The model reads some of the suite's cases, if it has any."""
    question = question.encode(errors="replace").decode().strip()
    if not 0 < len(question) <= MOST_QUESTION:
        raise UsageError(f"Say what the judge should find out, in 1 to {MOST_QUESTION:,} characters.")
    if name is not None:
        Versions(store, name)  # refuses a bad name before anything is spent
    writer = Writer.of(alone(written, store, "draft", _STAND_IN), model)
    dataset = writer.suite.dataset if dataset is None else dataset
    _, seen, columns = _examples(writer.suite, store, dataset, examples) if examples and dataset else _NO_EXAMPLES
    proposed, rubric = writer.write(draft_task(columns), f"The request: {question}\n\n{fence_cases(seen)}".strip())
    name = name or _unused(proposed, [*written.judges, *saved_names(store)])
    return Drafts([Draft(name, _instrument(writer, rubric), question)], writer.facts | {"examples": len(seen)})


def suggest(
    written: WrittenSuite,
    store: Store,
    *,
    dataset: Any = None,
    examples: int = 20,
    most: int = 3,
    model: str | None = None,
) -> Drafts:
    """Judges that a sample of the cases calls for, besides those that the suite has."""
    if not 0 < most <= MOST_JUDGES or examples < 1:
        raise UsageError(f"Ask for 1 to {MOST_JUDGES} judges, from 1 to {MOST_EXAMPLES} examples.")
    writer = Writer.of(alone(written, store, "draft", _STAND_IN), model)
    if (dataset := writer.suite.dataset if dataset is None else dataset) is None:
        raise UsageError("There is no dataset. Name one in the suite under `dataset`, or give --dataset.")
    cases, seen, columns = _examples(writer.suite, store, dataset, examples)
    if not any("output" in case for case in seen):
        raise UsageError(
            "These cases have no outputs to learn from. Map them under `columns`, or give --dataset run:RUN_ID."
        )
    prompt = f"The suite already judges: {', '.join(_covered(written)) or 'nothing'}.\n\n{fence_cases(seen)}"
    taken, drafts = [*written.judges, *saved_names(store)], []
    for proposed, rubric, why, numbers in writer.write(suggest_task(columns, len(seen), most), prompt):
        taken.append(name := _unused(proposed, taken))
        motives = cases[[number - 1 for number in numbers]].select("id", "input", "output").to_dicts()
        drafts.append(Draft(name, _instrument(writer, rubric), why, motives))
    return Drafts(drafts, writer.facts | {"examples": len(seen)})


_NO_EXAMPLES = pl.DataFrame(), list[Evidence](), list(COLUMNS)


def _examples(suite: Suite, store: Store, source: Any, size: int) -> tuple[pl.DataFrame, list[Evidence], list[str]]:
    """Some cases, the same as a judge would see them, and the columns that nearly all cases have."""
    if not 0 < size <= MOST_EXAMPLES:
        raise UsageError(f"The model cannot be shown {size} examples. Give up to {MOST_EXAMPLES}.")
    batches = Dataset(source, suite.columns, store=store).batches(*BATCH)
    cases = sample((batch.select("id", *COLUMNS) for batch in batches), _SURVEYED)
    seen = shown(cases, list(COLUMNS))
    # A case that lacks a column which its judge names is invalid.
    needed = suite.gate.min_coverage * len(seen)
    columns = [name for name in COLUMNS if name == "output" or sum(name in case for case in seen) >= max(needed, 1)]
    kept = [at for at, case in enumerate(seen) if case][:size]
    return cases[kept], [seen[at] for at in kept], columns


def _covered(written: WrittenSuite) -> list[str]:
    """The suite's judges and their criteria, by name."""
    criteria = {name: it.get("criteria") if isinstance(it, dict) else None for name, it in written.judges.items()}
    return [f"{name} ({', '.join(it)})" if isinstance(it, dict) else name for name, it in criteria.items()]


def _instrument(writer: Writer, rubric: Rubric) -> Instrument:
    return instrument_of(writer.suite.changed(judges={"draft": rubric.changed(model=writer.model)}), "draft")


def _unused(name: str, taken: Collection[str]) -> str:
    """A name that the model chose must not move the `latest` of a judge that is in use."""
    return next(it for number in count(1) if (it := name if number == 1 else f"{name}_{number}") not in taken)
