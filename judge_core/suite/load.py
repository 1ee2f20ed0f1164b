"""From a file or a mapping to a checked Suite."""

import difflib
import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from judge_core.authoring.use import is_use, used_judge
from judge_core.errors import UsageError
from judge_core.judges.base import SELECTION
from judge_core.location import Location
from judge_core.models.spec import ModelSpec
from judge_core.settings import Settings
from judge_core.store.store import Store
from judge_core.suite.spec import CHANGED, SavedAs, Suite
from judge_core.suite.yaml_file import read_yaml

log = logging.getLogger(__name__)

Checked = TypeVar("Checked", bound=Settings)
SuiteSource = Suite | Mapping[str, Any] | str | os.PathLike[str]
_MOST_PROBLEMS = 8


def load_suite(source: SuiteSource, store: Store) -> Suite:
    """Paths in a file are relative to it, and `use` reads the store. `JUDGE_MODEL` overrides the first model's id."""
    return _finished(source) if isinstance(source, Suite) else read_suite(source).load(store)


@dataclass(frozen=True)
class WrittenSuite:
    """A suite that has been read and not yet checked."""

    given: dict[str, Any]
    what: str = "The suite"
    folder: str = "."

    @property
    def judges(self) -> Mapping[str, Any]:
        return judges if isinstance(judges := self.given.get("judges"), Mapping) else {}

    def load(self, store: Store, **replaced: Any) -> Suite:
        """The suite, with these of its keys replaced."""
        given, versions = self.given | replaced, {}
        if isinstance(judges := given.get("judges"), Mapping):
            given["judges"] = dict(judges)
            for name in [name for name, judge in judges.items() if is_use(judge)]:
                given["models"] = models = self._validated(_Models, {"models": given.get("models", {})}).models
                try:
                    judge, version = used_judge(judges[name], store, [*_overridden(models).items(), *models.items()])
                except UsageError as error:
                    raise UsageError(f"In the judge {name}: {error}") from None
                given["judges"][name], versions[name] = judge, SavedAs(reference=str(version), hash=version.hash)
        return _finished(self._validated(Suite, given | ({"versions": versions} if versions else {})))

    def _validated(self, kind: type[Checked], given: dict[str, Any]) -> Checked:
        with explained(self.what):
            return kind.model_validate(given, context={"folder": self.folder})


def read_suite(source: Mapping[str, Any] | str | os.PathLike[str]) -> WrittenSuite:
    if isinstance(source, Mapping):
        return WrittenSuite(dict(source))
    file = Location.of(source)
    folder = str(file).rpartition("/")[0]
    given = {"name": PurePosixPath(file.name).stem} | read_yaml(file)
    if isinstance(dataset := given.get("dataset"), str) and not _is_absolute(dataset):
        given["dataset"] = f"{folder}/{dataset}"
    return WrittenSuite(given, str(file), folder)


class _Models(Settings):
    models: dict[str, ModelSpec]


def _overridden(models: dict[str, ModelSpec]) -> dict[str, ModelSpec]:
    if not (override := os.environ.get("JUDGE_MODEL", "").strip()) or not models:
        return models
    name, first = next(iter(models.items()))
    return models | {name: first.changed(model=override)}


def _finished(suite: Suite) -> Suite:
    if (models := _overridden(suite.models)) is not suite.models:
        suite = suite.changed(models=models)
    for judge in suite.judge_infos() if suite.versions else []:
        if judge.version and judge.version.endswith(CHANGED):
            log.warning(
                "The judge %s is not the instrument that was saved, since its model or nightjudge's own prompt "
                "differs. Runs record it as %s.",
                judge.name,
                judge.version,
            )
    return suite


def json_schema() -> dict[str, Any]:
    """The suite file's JSON Schema, for editors."""
    schema = Suite.model_json_schema()
    own = {
        "use": {"type": "string", "pattern": "@", "description": "A saved judge: NAME@production, @latest or @1.2."},
        "model": {"type": "string", "description": "Run it on another model than it was saved with."},
    }
    selection = {key: schema["$defs"]["Rubric"]["properties"][key] for key in sorted(SELECTION)}
    use = {"type": "object", "properties": own | selection, "required": ["use"], "additionalProperties": False}
    schema["$defs"]["Use"] = use
    schema["properties"]["judges"]["additionalProperties"]["oneOf"].append({"$ref": "#/$defs/Use"})
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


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
    return before[-2:-1] == ["judges"] or (before[-1:] == ["judge"] and before != ["judges"])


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
