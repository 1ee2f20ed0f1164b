"""From a file or a mapping to a checked Suite."""

import difflib
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from judge_core.errors import UsageError
from judge_core.location import Location
from judge_core.store.store import Store
from judge_core.suite.spec import Suite
from judge_core.suite.yaml_file import read_yaml

SuiteSource = Suite | Mapping[str, Any] | str | os.PathLike[str]
_MOST_PROBLEMS = 8


def load_suite(source: SuiteSource, store: Store) -> Suite:
    """Paths in a file are relative to it. `JUDGE_MODEL` overrides the id of the first model."""
    if isinstance(source, Suite):
        suite = source
    elif isinstance(source, Mapping):
        with explained("The suite"):
            suite = Suite.model_validate(dict(source))
    else:
        file = Location.of(source)
        folder = str(file).rpartition("/")[0]
        given = {"name": PurePosixPath(file.name).stem} | read_yaml(file)
        if isinstance(dataset := given.get("dataset"), str) and not _is_absolute(dataset):
            given["dataset"] = f"{folder}/{dataset}"
        with explained(str(file)):
            suite = Suite.model_validate(given, context={"folder": folder})
    if (override := os.environ.get("JUDGE_MODEL", "").strip()) and suite.models:
        name, first = next(iter(suite.models.items()))
        suite = suite.changed(models=suite.models | {name: first.changed(model=override)})
    return suite


def json_schema() -> dict[str, Any]:
    """The suite file's JSON Schema, for editors."""
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **Suite.model_json_schema()}


@contextmanager
def explained(what: str) -> Iterator[None]:
    """Turn validation errors into one that says where and what, and repeats no value, since one may be a key."""
    try:
        yield
    except ValidationError as error:
        problems = list(dict.fromkeys(map(_explain, error.errors())))[:_MOST_PROBLEMS]
        raise UsageError(f"{what} cannot be used:\n" + "\n".join(f"  {problem}" for problem in problems)) from None


def _explain(error: ErrorDetails) -> str:
    steps = [str(step) for step in error["loc"]]
    # Pydantic puts a union's branch into the path: a judge's kind, or the name of a type.
    is_branch = [("[" in step or (step in _kinds() and _follows_judge(steps[:at]))) for at, step in enumerate(steps)]
    path = [step for step, branch in zip(steps, is_branch, strict=True) if not branch]
    message = error["msg"].removeprefix("Value error, ")
    if error["type"] == "extra_forbidden":
        alike = difflib.get_close_matches(path[-1], _keys() - {path[-1]}, n=1)
        misplaced = "this key does not belong here" if path[-1] in _keys() else "unknown key"
        message = f"{misplaced}. Did you mean {alike[0]}?" if alike else f"{misplaced}. Remove it."
    elif error["type"] == "missing":
        message = "this key is required"
    elif error["type"] in ("union_tag_invalid", "union_tag_not_found"):
        message = f"a judge is a mapping whose kind is one of {', '.join(_kinds())}"
    return f"{'.'.join(path)}: {message}" if path else message


def _follows_judge(before: list[str]) -> bool:
    return before[-2:-1] == ["judges"] or (before[-1:] in (["judge"], ["cheap"], ["full"]) and before != ["judges"])


@cache
def _keys() -> set[str]:
    schema = json_schema()
    return {key for part in (schema, *schema["$defs"].values()) for key in part.get("properties", {})}


@cache
def _kinds() -> list[str]:
    kinds = (part.get("properties", {}).get("kind", {}).get("const") for part in json_schema()["$defs"].values())
    return sorted(filter(None, kinds))


def _is_absolute(dataset: str) -> bool:
    return dataset.startswith(("run:", "~")) or "://" in dataset or Path(dataset).is_absolute()
