"""The user's own Python: naming it in a suite, fingerprinting it, and calling it without blocking the loop."""

import asyncio
import importlib
import inspect
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, NamedTuple

from pydantic import PlainSerializer, PlainValidator, ValidationInfo, WithJsonSchema

from judge_core.errors import UsageError
from judge_core.fingerprint import fingerprint
from judge_core.hashing import content_hash
from judge_core.settings import suite_folder


class UserCode:
    """A function, class or instance, given itself or as `file.py:name` or `module:name`."""

    def __init__(self, given: object) -> None:
        self._given = given

    def __str__(self) -> str:
        if isinstance(self._given, str):
            return self._given
        named: Any = self._given if hasattr(self._given, "__qualname__") else type(self._given)
        return f"{named.__module__}:{named.__qualname__}"

    def __reduce__(self) -> tuple[Any, ...]:
        return UserCode, (self._given,)

    @property
    def name(self) -> str:
        return str(self).rpartition(":")[2].rpartition(".")[2]

    @cached_property
    def target(self) -> Any:
        if not isinstance(self._given, str):
            return self._given
        where, _, name = self._given.rpartition(":")
        try:
            return getattr(_load_file(Path(where)) if where.endswith(".py") else importlib.import_module(where), name)
        except Exception as error:
            raise UsageError(f"Cannot load {self}: {type(error).__name__}: {error}") from None

    @cached_property
    def instance(self) -> Any:
        """The target, made once with no arguments if it is a class."""
        if not inspect.isclass(self.target):
            return self.target
        try:
            return self.target()
        except Exception as error:
            raise UsageError(f"Cannot make a {self.name} with no arguments: {error!r}") from None

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.target)


def _validate(given: object, info: ValidationInfo) -> UserCode:
    if isinstance(given, UserCode):
        return given
    if not isinstance(given, str):
        if isinstance(given, dict | list | int | float):
            raise ValueError("name it as file.py:name or module:name")
        return UserCode(given)
    where, _, name = given.rpartition(":")
    if not where or not name.isidentifier():
        raise ValueError("name it as file.py:name or module:name")
    return UserCode(f"{(suite_folder(info) / where).resolve()}:{name}" if where.endswith(".py") else given)


Code = Annotated[
    UserCode,
    PlainValidator(_validate),
    PlainSerializer(str, return_type=str, when_used="json"),
    WithJsonSchema({"type": "string", "pattern": "^.+:\\w+$"}),
]


async def call(function: Callable[..., Any], *args: object) -> Any:
    """Await an async function, or run a sync one on a daemon thread, so that one which hangs can be left behind."""
    if inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__):
        return await function(*args)
    outcome: Future[Any] = Future()
    outcome.set_running_or_notify_cancel()

    def work() -> None:
        try:
            outcome.set_result(function(*args))
        except BaseException as error:
            outcome.set_exception(error if isinstance(error, Exception) else RuntimeError(repr(error)))

    threading.Thread(target=work, daemon=True).start()
    result = await asyncio.wrap_future(outcome)
    return await result if inspect.isawaitable(result) else result


class Failure(NamedTuple):
    kind: str
    message: str


async def call_each(
    code: UserCode, arguments: Sequence[object], timeout: float = 30, concurrency: int = 8
) -> list[Any]:
    """The result for each argument, or a Failure where the code raised or ran past its deadline."""
    results: list[Any] = [None] * len(arguments)
    queue = enumerate(arguments)

    async def work() -> None:
        for index, argument in queue:
            try:
                async with asyncio.timeout(timeout) as deadline:
                    results[index] = await call(code.instance, argument)
            except Exception as error:
                late = Failure("timeout", f"{code.name} gave no answer within {timeout:g} s.")
                results[index] = late if deadline.expired() else Failure("exception", f"{code.name} raised {error!r}")

    await asyncio.gather(*(work() for _ in range(concurrency)))
    return results


def _load_file(path: Path) -> ModuleType:
    """Import a file once for each content that it has had, with its folder on the path as for a script."""
    source = path.read_bytes()
    name = f"nightjudge_user_{content_hash([str(path), source.hex()])}"
    if name not in sys.modules:
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        try:
            exec(compile(source, path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
