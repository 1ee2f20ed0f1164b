"""A hash of the user's code that changes when its behaviour is likely to."""

import dis
import inspect
import linecache
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import pairwise
from types import CodeType, FunctionType
from typing import Any

from judge_core.hashing import content_hash

_ASSIGNS, _COLLECTS = {"STORE_ATTR", "STORE_GLOBAL", "STORE_DEREF"}, {"append", "add", "extend", "update"}


def fingerprint(target: object) -> str:
    """Covers its source, the functions of its own module that it calls, and the plain values that they use."""
    linecache.checkcache()
    return content_hash(_Walk().describe(target))


class _Walk:
    def __init__(self) -> None:
        self._seen: set[int] = set()
        self._state: set[str] = set()
        """Names that the code changes as it runs, such as a count of calls. They are not settings."""

    def describe(self, target: Any) -> list[Any]:
        if id(target) in self._seen:
            return []
        self._seen.add(id(target))
        if isinstance(target, partial):
            return [self.describe(target.func), self._settings(dict(enumerate(target.args)) | target.keywords)]
        if inspect.ismethod(target):
            return [self.describe(target.__self__), target.__name__]
        if isinstance(target, FunctionType):
            return self._function(target)
        if inspect.isclass(target):
            own = [it for it in reversed(target.__mro__) if it.__module__ == target.__module__]
            members = {name: getattr(it, "__func__", it) for cls in own for name, it in vars(cls).items()}
            methods = {name: self.describe(it) for name, it in members.items() if isinstance(it, FunctionType)}
            return [target.__name__, methods, self._settings({n: it for n, it in members.items() if n[:2] != "__"})]
        return [self.describe(type(target)), self._settings(getattr(target, "__dict__", {}))]

    def _function(self, function: FunctionType) -> list[Any]:
        codes, known = list(_nested(function.__code__)), function.__globals__
        if function.__name__ not in ("__init__", "__post_init__"):
            for before, step in (pair for code in codes for pair in pairwise(dis.get_instructions(code))):
                if step.opname in _ASSIGNS or str(step.argval) in _COLLECTS:
                    self._state.add(str(step.argval if step.opname in _ASSIGNS else before.argval))
        closure = inspect.getclosurevars(function).nonlocals
        used = {name: known[name] for code in codes for name in code.co_names if name in known} | dict(closure)
        helpers = {
            name: self.describe(it)
            for name, it in sorted(used.items())
            if isinstance(it, FunctionType) and (it.__module__ == function.__module__ or name in closure)
        }
        defaults = dict(enumerate(function.__defaults__ or ())) | (function.__kwdefaults__ or {})
        return [_source(codes), helpers, self._settings(used), self._settings(defaults)]

    def _settings(self, values: Mapping[Any, Any]) -> dict[str, Any]:
        return {str(name): it for name, value in values.items() if name not in self._state and (it := _plain(value))}


def _source(codes: list[CodeType]) -> Any:
    with suppress(OSError):
        return inspect.getsource(codes[0])
    # Typed at a prompt, so there is no source to read.
    return [[code.co_code.hex(), code.co_names, [_plain(it) for it in code.co_consts]] for code in codes]


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _plain(value: Any, depth: int = 6) -> Any:
    """Text, numbers, patterns, and containers of them, as JSON; None for anything else."""
    if isinstance(value, str | int | float):
        return repr(value)
    if depth and isinstance(value, dict | list | tuple | set | frozenset):
        members = value.items() if isinstance(value, dict) else value
        items = [it for member in members if (it := _plain(member, depth - 1))]
        return sorted(items, key=repr) if isinstance(value, set | frozenset) else items
    return repr((value.pattern, value.flags)) if isinstance(value, re.Pattern) else None
