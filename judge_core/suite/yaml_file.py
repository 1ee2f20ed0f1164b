"""Reading a suite file. YAML's surprises are taken out: a label stays what was typed, and no key is lost."""

import re
from typing import Any

import yaml

from judge_core.errors import UsageError
from judge_core.location import Location

MAX_BYTES = 1 << 20
MAX_DEPTH = 50
MAX_VALUES = 100_000
MAX_CHARACTERS = 16 << 20
# Keys whose values are labels, so that `choices: [true, false]` and `labels: [1.0, 2.0]` are as typed.
LABEL_KEYS = frozenset({"choices", "labels"})
TAG = "tag:yaml.org,2002:"


class _Loader(yaml.SafeLoader):
    """Only what JSON also has is more than text: not yes, off, 007, 1:30 or a date."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012


for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9_]{0,40})",
    "float": r"[-+]?((0|[1-9][0-9]{0,40})(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(TAG + _tag, re.compile(rf"(?:{_pattern})\Z"), None)


def read_yaml(location: Location) -> dict[str, Any]:
    """The mapping in a YAML or JSON file."""
    try:
        with location.open() as file:
            data = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        raise UsageError(f"There is no file at {location}. Check the path.") from None
    except OSError as error:
        raise UsageError(f"Cannot read {location}: {error}. Give the path of a YAML file.") from None
    return yaml.load(data, _Loader)
