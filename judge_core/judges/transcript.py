"""A conversation in OpenAI's message form, as text that a judge can follow."""

import re
from typing import Any

import orjson

from judge_core.hashing import content_hash


def transcript(messages: str) -> str:
    """Raises ValueError if this is not a JSON list of messages."""
    try:
        parsed = orjson.loads(messages)
        tools = {call.get("id"): _function(call).get("name") for it in parsed for call in it.get("tool_calls") or []}
        turns = [turn for message in parsed for turn in _turns(message, tools)]
    except (orjson.JSONDecodeError, AttributeError, KeyError, TypeError):
        raise ValueError("it is not a JSON list of messages, each with a role") from None
    # Text that imitates a heading must not pass for another speaker's turn.
    forged = any(re.search(r"^\s*\[(?:user|assistant|system|developer|tool)\b", text, re.I | re.M) for _, text in turns)
    mark = f" #{content_hash(messages)[:6]}" if forged else ""
    return "\n\n".join(f"[{' '.join(heading.split())}{mark}]\n{text}" for heading, text in turns)


def _turns(message: dict[str, Any], tools: dict[Any, Any]) -> list[tuple[str, str]]:
    role, text = message["role"], _text(message.get("content") or message.get("refusal"))
    if role in ("tool", "function"):
        return [(f"tool result: {message.get('name') or tools.get(message.get('tool_call_id', '')) or ''}", text)]
    calls = [_function(call) for call in message.get("tool_calls") or []]
    spoken = [(str(role), text)] if text or not calls else []
    return spoken + [(f"{role} calls tool: {call.get('name')}", _text(call.get("arguments"))) for call in calls]


def _function(call: dict[str, Any]) -> dict[str, Any]:
    return call.get("function") or call


def _text(content: Any) -> str:
    if isinstance(content, list) and all(isinstance(part, dict) and "type" in part for part in content):
        return "\n".join(part.get("text") or f"({part['type']}, not shown)" for part in content)
    return content or "" if isinstance(content, str | None) else orjson.dumps(content).decode()
