"""Reading one text cell that holds a list: passages, accepted answers or chat messages."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any

import orjson

from judge_core.cases.formats.records import to_json

_STRING = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"""", re.DOTALL)
_STRINGS = re.compile(rf"\[(?:\s*(?:np\.str_\()?(?:{_STRING.pattern})\)?\s*,?)*+\s*\]", re.DOTALL)
_ARRAY = re.compile(r"array\((\[.*\]),\s*dtype=[^()]{1,20}\)", re.DOTALL)
_PRINTED = re.compile(r"""[\[{\s]+(None|['"])""")
PASSAGE_KEYS = ("page_content", "text", "content")


def decode(cell: str) -> Any:
    """The list or object that a cell holds as JSON, as Python prints it or as NumPy does. None if it holds none."""
    cell = cell.strip()
    if array := _ARRAY.fullmatch(cell):
        cell = array[1]
    if not cell.startswith(("[", "{")):
        return None
    with suppress(ValueError):
        return orjson.loads(cell)
    with suppress(ValueError, RecursionError):
        return json.loads(cell, strict=False)
    try:
        if _STRINGS.fullmatch(cell):  # one by one, since Python would fuse the comma-less 'a' 'b' into one string
            return [_literal(item.replace("\n", "\\n")) for item in _STRING.findall(cell)]
        return _literal(cell) if _PRINTED.match(cell) else None
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None


def _literal(text: str) -> Any:
    with warnings.catch_warnings(action="ignore"):  # of unknown escapes, as in a Windows path
        return ast.literal_eval(text)


def passages(cell: str, separator: str | None) -> list[str]:
    """A list's items. Anything else is one passage, unless there is a separator."""
    items = decode(cell)
    if isinstance(items, list) and (not items or any(isinstance(item, str | dict | list | None) for item in items)):
        return [_passage(item) for item in items if item is not None]
    return [part.strip() for part in cell.split(separator) if part.strip()] if separator else [cell]


def _passage(item: Any) -> str:
    if isinstance(item, dict):  # a retriever's document
        texts = [item[key] for key in PASSAGE_KEYS if isinstance(item.get(key), str)]
        item = texts[0] if len(texts) == 1 else item
    return whole(item) if isinstance(item, str) else to_json(item)


def whole(text: str) -> str:
    """Text without the half emoji that a JSON escape can stand for and UTF-8 cannot."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def only_answer(cell: str) -> str | None:
    """From a list of accepted answers, the answer if there is one, else the list as JSON."""
    answers = decode(cell)
    if not isinstance(answers, list) or not all(isinstance(answer, str) for answer in answers):
        return cell
    return to_json(answers) if len(answers) > 1 else whole(answers[0]) if answers else None


def chat(cell: str) -> list[dict[str, Any]] | None:
    """The messages that a cell holds, or None if it holds anything else."""
    value = decode(cell)
    messages = value.get("messages", [value]) if isinstance(value, dict) else value
    if isinstance(messages, list) and all(isinstance(m, dict) and isinstance(m.get("role"), str) for m in messages):
        return messages
    return None


def chat_as_json(cell: str) -> str:
    messages = chat(cell)
    return cell if messages is None else to_json(messages)


def message_text(message: dict[str, Any]) -> str:
    content = message.get("content")
    if isinstance(content, list):
        parts = (part.get("text") if isinstance(part, dict) else part for part in content)
        content = "\n".join(part for part in parts if isinstance(part, str))
    return whole(content) if isinstance(content, str) else ""


def input_text(cell: str) -> str:
    """An input given as plain chat messages: a lone message's text, or a transcript."""
    messages = _plain_chat(cell, ("system", "developer", "user", "assistant"))
    if len(messages) == 1:
        return message_text(messages[0])
    return "\n\n".join(f"{message['role']}: {message_text(message)}" for message in messages) or cell


def output_text(cell: str) -> str:
    """An output given as one assistant message: its text. Any other JSON is what the model wrote."""
    messages = _plain_chat(cell, ("assistant",))
    return message_text(messages[0]) if len(messages) == 1 else cell


def _plain_chat(cell: str, roles: tuple[str, ...]) -> list[dict[str, Any]]:
    messages = chat(cell) or []
    return messages if all(m["role"] in roles and message_text(m) and not m.get("tool_calls") for m in messages) else []


def question_and_answer(cell: str | None) -> tuple[str | None, str | None]:
    """The first user message and the last assistant message that have text."""
    messages = chat(cell or "") or []

    def first(role: str, among: list[dict[str, Any]]) -> str | None:
        texts = (message_text(message) for message in among if message["role"].lower() == role)
        return next((text for text in texts if text.strip()), None)

    return first("user", messages), first("assistant", messages[::-1])
