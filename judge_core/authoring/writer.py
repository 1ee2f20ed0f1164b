"""The suite's model as a writer of judges, and the cases that it is shown."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import polars as pl

from judge_core.authoring.use import without_target
from judge_core.blocking import run_blocking
from judge_core.errors import RunStopped, UsageError
from judge_core.hashing import content_hash
from judge_core.judges.evidence import fence, read_evidence
from judge_core.models.engine import Engine, Tally
from judge_core.models.ledger import Ledger
from judge_core.models.protocol import Answer, Evidence, Request, Task
from judge_core.models.spec import fallback_chain
from judge_core.store.cache import ReplyCache
from judge_core.store.journal import CallRecord
from judge_core.suite.spec import Suite

T = TypeVar("T")
BATCH = 10_000, 16 << 20
"""The rows and bytes of a dataset that are read at a time."""
# About 4,000 tokens of cases in all, which a small context window or allowance can still take.
_MOST_CHARACTERS, _LEAST_PER_TEXT = 16_000, 120


@dataclass
class Writer:
    suite: Suite
    model: str
    calls: list[CallRecord] = field(default_factory=list)
    written_by: str | None = None

    @classmethod
    def of(cls, suite: Suite, model: str | None) -> "Writer":
        """With the model of this name, else the suite's first that can write. The target's model comes last."""
        able = [name for name, spec in suite.models.items() if spec.writes_text]
        if not able:
            raise UsageError("Writing a judge takes a chat model, and the suite has none. Add one under `models`.")
        if model is not None and model not in able:
            raise UsageError(f"The suite has no chat model named {model!r}. Give --model one of {', '.join(able)}.")
        under_test = suite.target and suite.target.model
        return cls(without_target(suite), model or min(able, key=lambda name: name == under_test))

    def run(self, work: Callable[[Engine], Awaitable[T]], cache: ReplyCache | None = None) -> T:
        """Do something with an engine over the suite's models. Nothing is stored."""
        models = self.suite.models
        specs = self.suite.models_in_use() | {name: models[name] for name in fallback_chain(self.model, models)}
        for spec in specs.values():
            spec.api_key()

        async def main() -> T:
            engine = Engine(specs, cache, Ledger(self.calls.append))
            try:
                result = await work(engine)
            finally:
                await engine.close()
            if engine.halted:
                raise engine.halted
            return result

        return run_blocking(main())

    def write(self, task: Task, prompt: str) -> Any:
        """The task's value, from the model or a fallback."""
        request = Request(task, "draft", prompt, {})
        (answer,) = self.run(lambda engine: engine.ask(self.model, [request], "draft", Tally()))
        if answer.error:
            raise RunStopped(
                f"{self.suite.models[self.model].id} wrote nothing usable ({answer.error}). {answer.message} "
                "Try again, or choose another model with --model."
            )
        self.written_by = answer.model
        return answer.value

    @property
    def facts(self) -> dict[str, Any]:
        costs = [call.cost for call in self.calls if call.cost is not None]
        cost = float(sum(costs)) if len(costs) == len(self.calls) else None
        return {"written_by": self.written_by, "calls": len(self.calls), "cost": cost}


def shuffled(rows: pl.DataFrame, key: str = "id") -> pl.DataFrame:
    """In an order that has nothing to do with the file's, and is the same every time."""
    return rows.sort(pl.col(key).hash(0))


def sample(batches: Iterable[pl.DataFrame], size: int) -> pl.DataFrame:
    """Cases from all over a dataset, which is never in memory whole."""
    kept: list[pl.DataFrame] = []
    for batch in batches:
        kept = [shuffled(pl.concat([*kept, batch])).head(size)]
    return kept[0]


def shown(cases: pl.DataFrame, columns: Sequence[str]) -> list[Evidence]:
    """Each case as a judge would see it; empty for one that cannot be read."""
    return [{} if isinstance(it, Answer) else it for it in read_evidence(cases, columns, ())]


def fence_cases(cases: Sequence[Mapping[str, str | list[str]]]) -> str:
    """Numbered cases, fenced together so that none can pose as another. Long texts lose their middle."""
    texts = {
        f"case{number}_{name}": text if isinstance(text, str) else "\n\n".join(text)
        for number, case in enumerate(cases, 1)
        for name, text in case.items()
    }
    room = max(_fair_share([len(text) for text in texts.values()]), _LEAST_PER_TEXT)
    # The tags of cases that are not there, or lack a column, could be imitated unnoticed. So all tags are marked.
    mark = f"_{content_hash(texts)[:6]}" if any("<" in text for text in texts.values()) else ""
    return fence({name + mark: _shortened(text, room) for name, text in texts.items()})


def _fair_share(lengths: list[int]) -> int:
    """The most that each text may keep, when the short ones leave their room to the long ones."""
    left = _MOST_CHARACTERS
    for done, length in enumerate(sorted(lengths)):
        if length > (share := left // (len(lengths) - done)):
            return share
        left -= length
    return _MOST_CHARACTERS


def _shortened(text: str, room: int) -> str:
    return text if len(text) <= room else f"{text[: room * 2 // 3]} [...] {text[-(room // 3) :]}"
