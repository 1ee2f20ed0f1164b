"""Reading a suite file. YAML's surprises are taken out: a label stays what was typed, and no key is lost."""

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

from judge_core.errors import UsageError
from judge_core.location import Location

MAX_BYTES = 1 << 20
MAX_DEPTH = 50
TOO_DEEP = f"This is nested over {MAX_DEPTH} levels deep, the limit. Flatten it."
MAX_VALUES = 100_000
MAX_CHARACTERS = 16 << 20
# What these keys hold, alone or in a list, is a name: `choices: [true, 1.0, null]` is three labels.
NAME_KEYS = frozenset({"choices", "choice", "labels", "name", "baseline", "sheet", "slices"})
# Only what JSON also has is more than text: not yes, off, 007, 1:30 or a date.
CONSTANTS = {
    spelling: value
    for word, value in {"null": None, "true": True, "false": False, "~": None, "": None}.items()
    for spelling in (word, word.title(), word.upper())
}
INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,40}(_[0-9]{3}){0,9})")
NUMBER = re.compile(r"[-+]?((0|[1-9][0-9]{0,40})(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")
# JSON writes an emoji as two escapes, which YAML does not take.
JSON_ESCAPE = re.compile(r"\\\\|(\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})", re.IGNORECASE)


class _Fault(Exception):
    def __init__(self, event: Any, problem: str) -> None:
        super().__init__(problem)
        self.line = _line(event)


def _line(event: Any) -> int:
    return int(event.start_mark.line)


def read_yaml(location: Location) -> dict[str, Any]:
    """The mapping in a YAML or JSON file."""
    text = _read_text(location)
    try:
        documents = list(_documents(text))
    except _Fault as fault:
        raise UsageError(_at_line(location, fault.line, str(fault))) from None
    except yaml.MarkedYAMLError as error:
        raise UsageError(_syntax_message(location, text, error)) from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position)
        raise UsageError(_at_line(location, line, "There is a control character here. Remove it.")) from None
    if len(documents) > 1:
        raise UsageError(f"{location} holds {len(documents)} documents, divided by ---. Keep one in each file.")
    if not documents or not isinstance(documents[0], dict):
        found = "holds no keys" if documents else "is empty"
        raise UsageError(f"{location} {found}. It needs lines such as `name: my-suite`; `nightjudge init` writes some.")
    return documents[0]


def _read_text(location: Location) -> str:
    try:
        with location.open() as file:
            data = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        raise UsageError(f"There is no file at {location}. Check the path.") from None
    except OSError as error:
        raise UsageError(f"Cannot read {location}: {error}. Give the path of a YAML file.") from None
    if len(data) > MAX_BYTES:
        raise UsageError(f"{location} is over {MAX_BYTES >> 20} MB, the limit for a suite. Is it the dataset?")
    try:
        text = re.sub(r"\r\n?", "\n", data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f"Line {line} of {location} is not UTF-8 text. Save the file again as UTF-8.") from None
    if text.lstrip().startswith("{"):
        return JSON_ESCAPE.sub(lambda match: json.loads(f'"{match[1]}"') if match[1] else match[0], text)
    return text


def _documents(text: str) -> Iterator[Any]:
    # libyaml's parser, since PyYAML's own refuses the question mark in `{description: Is it right?}`.
    events = _expanded(yaml.parse(text, yaml.CSafeLoader))
    for event in events:
        if isinstance(event, yaml.NodeEvent) and (document := _value(event, events)) is not None:
            yield document


def _expanded(events: Iterator[Any]) -> Iterator[Any]:
    """The events with each alias replaced by what it stands for, counted against the limits as they pass."""
    passed: list[Any] = []
    anchors: dict[str, slice] = {}
    open_nodes: list[tuple[str | None, int]] = []
    characters = 0
    for written in events:
        is_alias = isinstance(written, yaml.AliasEvent)
        if is_alias and written.anchor not in anchors:
            raise _Fault(written, f"No &{written.anchor} ends above here. If this is text, put it in quotes.")
        for event in passed[anchors[written.anchor]] if is_alias else [written]:
            if isinstance(event, yaml.ScalarEvent | yaml.CollectionStartEvent):
                open_nodes.append((None if is_alias else event.anchor, len(passed)))
            passed.append(event)
            characters += len(getattr(event, "value", ""))
            if len(open_nodes) > MAX_DEPTH:
                raise _Fault(written, TOO_DEEP)
            if len(passed) > MAX_VALUES or characters > MAX_CHARACTERS:
                limits = f"{MAX_VALUES:,} values or {MAX_CHARACTERS >> 20} MB"
                raise _Fault(written, f"With aliases expanded, the file passes the limit of {limits}. Shorten it.")
            if isinstance(event, yaml.ScalarEvent | yaml.CollectionEndEvent):
                anchor, start = open_nodes.pop()
                if anchor:
                    anchors[anchor] = slice(start, len(passed))
            yield event


def _value(event: Any, events: Iterator[Any], *, is_name: bool = False, in_list: bool = False) -> Any:
    """The value that starts with this event. A name is text, though `name: null` still means that there is none."""
    if event.tag and not event.tag.endswith((":str", ":int", ":float", ":bool", ":null", ":seq", ":map")):
        raise _Fault(event, f"YAML reads {event.tag} as a tag, and a suite has none. Put the text in quotes.")
    if isinstance(event, yaml.MappingStartEvent):
        return _mapping(event, events)
    if isinstance(event, yaml.SequenceStartEvent):
        return [_value(item, events, is_name=is_name, in_list=True) for item in _members(events)]
    if event.style or (event.tag or "").endswith(":str"):
        return event.value
    typed = _scalar(event.value)
    return event.value if is_name and (in_list or typed is not None) else typed


def _members(events: Iterator[Any]) -> Iterator[Any]:
    while not isinstance(event := next(events), yaml.CollectionEndEvent):
        yield event


def _scalar(text: str) -> Any:
    if INTEGER.fullmatch(text):
        return int(text)
    return float(text) if NUMBER.fullmatch(text) else CONSTANTS.get(text, text)


def _mapping(start: Any, events: Iterator[Any]) -> dict[str, Any]:
    own: dict[str, Any] = {}
    merged: dict[str, Any] = {}
    lines: dict[str, int] = {}
    for key in _members(events):
        if not isinstance(key, yaml.ScalarEvent):
            raise _Fault(key, "A key must be plain text. If these braces are part of a text, put it in quotes.")
        if ":\u00a0" in key.value and not key.style:
            raise _Fault(key, "There is a no-break space after the colon. Type an ordinary space.")
        if key.value in lines:
            raise _Fault(key, f"The key {key.value!r} is already on line {lines[key.value]}. Keep one of the two.")
        event = next(events)
        if start.flow_style and any(own.values()) and getattr(event, "value", None) == "" and not event.style:
            raise _Fault(key, f"{key.value!r} has no value. Inside braces, put a text that holds a comma in quotes.")
        value = _value(event, events, is_name=key.value in NAME_KEYS)
        if key.value == "<<" and not key.style:
            for defaults in value if isinstance(value, list) else [value]:
                if not isinstance(defaults, dict):
                    raise _Fault(key, "`<<` takes a mapping, such as `<<: *defaults`.")
                merged = defaults | merged
        else:
            own[key.value], lines[key.value] = value, _line(key) + 1
    return merged | own


def _syntax_message(location: Location, text: str, error: yaml.MarkedYAMLError) -> str:
    lines = text.split("\n")
    line = min(getattr(error.problem_mark, "line", 0), len(lines) - 1)
    began = min(getattr(error.context_mark, "line", line), line)
    if "nesting depth" in str(error.problem):  # libyaml looks ahead, and so can meet its own limit before ours
        return _at_line(location, line, TOO_DEEP)
    for suspect in (line, began, max(line - 1, 0)):
        if re.match(r" *\t", lines[suspect]):
            return _at_line(location, suspect, "This line is indented with a tab. Use spaces.")
        if re.search(r"(^ *|:)\u00a0", lines[suspect]):
            return _at_line(location, suspect, "There is a no-break space here. Type an ordinary space.")
        if lines[suspect].startswith("```"):
            return _at_line(location, suspect, "This is a Markdown code fence. Remove it.")
    context = f" {error.context} that starts on line {began + 1}" if error.context and began != line else ""
    remedy = "Check the indentation and brackets, and put quotes around a text that holds `: ` or starts with a symbol."
    return _at_line(location, line, f"This is not valid YAML: {error.problem}{context}. {remedy}")


def _at_line(location: Location, line: int, problem: str) -> str:
    """The line itself is not shown: it might hold a key that should never have been typed there."""
    return f"Line {line + 1} of {location}: {problem}"
