"""What passes between judges, the engine and a back end."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Protocol

Choice = str | int | float
Evidence = Mapping[str, str | list[str]]
Probabilities = dict[str, dict[str, float]]
"""For each question's name, the probability of each choice, keyed by `str(choice)`."""


@dataclass(frozen=True)
class Question:
    """A closed question, which a decision model can answer as well as a chat model."""

    name: str
    text: str
    choices: Mapping[Choice, str]
    """Each choice with its description, which may be empty. `pass` and `fail` for a binary; numbers rise."""


@dataclass(frozen=True, eq=False)
class Task:
    """The part of a request that is the same for every case."""

    instructions: str
    """The system message; empty for none."""
    schema: dict[str, Any] | None
    """The reply's JSON Schema; None where the reply is free text."""
    read: Callable[[Any], Any]
    """From the decoded reply to the judge's value. Raises ValueError if the reply will not do."""
    reply_tokens: int
    """A generous guess at the reply's length, used until real replies have been seen."""
    questions: tuple[Question, ...] = ()
    """Empty unless the task is nothing but closed questions."""
    guidance: str = ""
    """The user's own instructions, for decision models, which do not get the system message."""
    params: Mapping[str, Any] = field(default_factory=dict)
    """Request parameters that override the model's."""
    wants_probabilities: bool = False
    unique: bool = False
    """The reply belongs to one case in one run, and never stands in for another."""
    strict: bool = True
    """Whether the schema keeps to the subset that providers can enforce."""


@dataclass(slots=True)
class Request:
    task: Task
    case_id: str
    prompt: str
    """The user message."""
    evidence: Evidence
    """What the prompt was made from, by column; `context` is a list of passages."""
    trial: int = 0
    """From 1 for one of several samples, which are drawn above temperature 0 unless the suite sets one."""


@dataclass(slots=True)
class Answer:
    """What a judge gets back: a validated value, or the kind of error and its message."""

    value: Any = None
    probabilities: Probabilities | None = None
    model: str | None = None
    requested_model: str | None = None
    fallback: bool = False
    error: str | None = None
    message: str | None = None


@dataclass(slots=True)
class Call:
    """One attempt at a request."""

    request: Request
    output_cap: int
    samples: int = 1
    again: bool = False
    """An earlier reply could not be read."""


@dataclass(slots=True)
class Sample:
    """One completion. `error` names what is wrong with it, such as `truncated` or `refused`."""

    text: str | None
    error: str | None = None
    probabilities: Probabilities | None = None


@dataclass(slots=True)
class Reply:
    samples: list[Sample]
    model: str | None = None
    """The model's id as the provider reports it."""
    input_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    cache_write_tokens: int | None = None
    headers: Mapping[str, str] = field(default_factory=dict)


class Remedy(Enum):
    WAIT = auto()
    """A per-minute limit. Costs the case nothing."""
    RETRY = auto()
    """The server's or the network's trouble: back off and send again."""
    ASK_AGAIN = auto()
    """The model's reply would not do."""
    RESEND = auto()
    """The back end has adapted the request."""
    NEXT_MODEL = auto()
    """This model cannot take this case, though another might."""
    GIVE_UP = auto()
    """The row is invalid."""
    RETIRE = auto()
    """The model is gone or its budget is spent."""
    ABORT = auto()
    """The key or the configuration is wrong."""
    DEFER = auto()
    """Nothing was sent: the run is stopping, or is only gathering its requests."""


class Fault(Exception):
    """A call that gave no usable reply. `kind` goes into the `error` and `status` columns."""

    def __init__(
        self,
        kind: str,
        remedy: Remedy,
        message: str,
        *,
        retry_after: float | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self.kind, self.remedy, self.message = kind, remedy, message
        self.retry_after, self.headers = retry_after, headers or {}


class Backend(Protocol):
    """One way of reaching a model. It neither paces, retries nor caches."""

    max_samples: int
    """How many completions one call can bring."""

    async def send(self, call: Call) -> Reply:
        """Make one attempt, or raise Fault."""

    async def close(self) -> None: ...
