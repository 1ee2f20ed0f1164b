"""The back end for OpenAI-compatible chat completions, and how it adapts to what an endpoint refuses."""

import logging
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import orjson

from judge_core.models.classify import Rejected, classify
from judge_core.models.http import ApiClient
from judge_core.models.logprobs import choice_probabilities
from judge_core.models.protocol import Call, Fault, Remedy, Reply, Sample, Task
from judge_core.models.replies import line_format
from judge_core.models.spec import CAP_PARAMS, ModelSpec

log = logging.getLogger(__name__)

_FORMATS = ("json_schema", "json_object", "text")
_ABOUT_FORMAT = re.compile(r"response.?format|json.?schema|json.?object|json mode|structured output|schema", re.I)
_ALSO_REFUSED = {"top_logprobs": "logprobs", "prompt_cache_breakpoint": "prompt_cache_options"}
_ENDED = {"length": "truncated", "content_filter": "content_filter"}
_SAMPLING_TEMPERATURE = 0.7
_CACHEABLE_CHARACTERS = 3500  # providers cache prompts from 1,024 tokens


class ChatBackend:
    def __init__(self, spec: ModelSpec, client: ApiClient) -> None:
        self._spec, self._client = spec, client
        self.max_samples = spec.max_samples
        self._format = _FORMATS[0]
        self._cap_param = next((name for name in CAP_PARAMS if name in spec.params), spec.preset.cap_param)
        self._refused: set[str] = set()
        self._shapeless, self._ignores_schema = 0, False

    async def send(self, call: Call) -> Reply:
        body = self.body(call)
        try:
            completion, headers = await self._client.post("/chat/completions", body)
        except Rejected as rejection:
            raise self.adapted(rejection, body) from None
        return self.read(completion, call, headers)

    async def close(self) -> None:
        await self._client.close()

    def body(self, call: Call) -> dict[str, Any]:
        task, prompt = call.request.task, call.request.prompt
        params = {"temperature": _SAMPLING_TEMPERATURE if call.request.trial else 0, **self._spec.params, **task.params}
        body: dict[str, Any] = {name: value for name, value in params.items() if name not in CAP_PARAMS}
        body |= {"model": self._spec.model, self._cap_param: call.output_cap}
        if call.samples > 1:
            body["n"] = call.samples
        if task.wants_probabilities and "logprobs" not in self._refused:
            body |= {"logprobs": True, "top_logprobs": 10}
        system: Any = task.instructions
        if task.schema is not None:
            if self._format != "text":
                body["response_format"] = (
                    _schema_format(task) if self._format == "json_schema" else {"type": self._format}
                )
            if self._format != "json_schema" or self._ignores_schema or call.again:
                system += "\n\n" + (line_format(task) if self._format == "text" and task.questions else _shape(task))
        if system and self._marks_cache(len(system) + len(prompt)):
            body["prompt_cache_options"] = {"mode": "explicit"}
            system = [{"type": "text", "text": system, "prompt_cache_breakpoint": {"mode": "explicit"}}]
        user = {"role": "user", "content": prompt}
        body["messages"] = [{"role": "system", "content": system}, user] if system else [user]
        return {name: value for name, value in body.items() if value is not None and name not in self._refused}

    def read(self, completion: Mapping[str, Any], call: Call, headers: Mapping[str, str]) -> Reply:
        try:
            usage = completion.get("usage") or {}
            details = usage.get("prompt_tokens_details") or {}
            sent, written = _count(usage, "prompt_tokens"), _count(usage, "completion_tokens")
            if sent is not None and written is not None:  # Gemini bills thinking that only the total shows
                written = max(written, (_count(usage, "total_tokens") or 0) - sent)
            samples = [_sample(choice, call.request.task) for choice in completion.get("choices") or [{}]]
            cached, cache_writes = _count(details, "cached_tokens"), _count(details, "cache_write_tokens")
        except (AttributeError, KeyError, TypeError):
            raise Fault("server_error", Remedy.RETRY, "The endpoint's reply is not a chat completion.") from None
        if sent and _was_cut(call.request.prompt, sent):
            samples = [Sample(sample.text, "too_long") for sample in samples]
        if not samples[0].error:
            self._note_shape(samples[0].text, call.request.task)
        if len(samples) < call.samples:
            self.max_samples = len(samples)
        model = str(completion.get("model") or self._spec.model)
        return Reply(samples, model, sent, cached, written, cache_writes, headers)

    def adapted(self, rejection: Rejected, body: dict[str, Any]) -> Fault:
        """The fault for a refused body, or its outline: one to send again if later bodies will differ."""
        change = self._adapt(rejection, body)
        return Fault("adapted", Remedy.RESEND, f"{change}: {rejection.message}") if change else rejection

    @staticmethod
    def outline(body: dict[str, Any]) -> dict[str, Any]:
        """As much of a body as `adapted` needs."""
        return {name: {"type": value["type"]} if name == "response_format" else None for name, value in body.items()}

    def _note_shape(self, text: str | None, task: Task) -> None:
        """Some endpoints accept a schema and ignore it. Once most replies show that, it is spelled out in words."""
        if text and task.schema and not self._ignores_schema:
            self._shapeless += -1 if f'"{next(iter(task.schema["properties"]))}"' in text else 1
            self._ignores_schema = self._shapeless >= 3

    def _marks_cache(self, characters: int) -> bool:
        wanted = self._spec.preset.explicit_cache and characters > _CACHEABLE_CHARACTERS
        return wanted and "prompt_cache_options" not in self._refused

    def _adapt(self, rejection: Rejected, body: dict[str, Any]) -> str | None:
        """Stop sending what the endpoint refused in this body, and say what changed. Changes only go one way."""
        said = f"{rejection.param} {rejection.message}"
        optional = [*(body.keys() - {"model", "messages", "response_format", "n"}), *_ALSO_REFUSED]
        blamed = [name for name in optional if name == rejection.param] or sorted(
            name for name in optional if re.search(rf"\b{re.escape(name)}\b", said)
        )
        name = next((name for name in (_ALSO_REFUSED.get(it, it) for it in blamed) if name in body), None)
        before = (self._format, self._cap_param, self.max_samples, len(self._refused))
        if name in CAP_PARAMS and re.search("unsupported|not supported|unknown|unrecognized|not permitted", said, re.I):
            if (other := CAP_PARAMS[name == CAP_PARAMS[0]]) in self._refused:
                return None
            self._refused.add(name)
            self._cap_param, change = other, f"sending {other} instead of {name}"
        elif name and name not in CAP_PARAMS:
            self._refused.add(name)
            change = f"leaving out {name}"
        elif "response_format" in body and _ABOUT_FORMAT.search(said):
            simpler = _FORMATS[_FORMATS.index(body["response_format"]["type"]) + 1]
            self._format = max(self._format, simpler, key=_FORMATS.index)
            change = f"asking for {self._format} replies"
        elif "n" in body:
            self.max_samples, change = 1, "asking for one completion at a time"
        else:
            return None
        if before != (self._format, self._cap_param, self.max_samples, len(self._refused)):
            log.warning("%s refused a request, so nightjudge is %s.", self._spec.model, change)
        return change


def _sample(choice: Mapping[str, Any], task: Task) -> Sample:
    ended, message = choice.get("finish_reason"), choice.get("message") or {}
    if ended == "error":
        raise classify(200, {}, orjson.dumps({"error": choice.get("error") or "The provider failed."}).decode())
    text = message.get("content")
    if isinstance(text, list):
        text = "".join(part.get("text") or "" for part in text)
    if message.get("refusal"):
        return Sample(str(message["refusal"]), "refused")
    if ended in _ENDED or not (text and text.strip()):
        return Sample(text if isinstance(text, str) else None, _ENDED.get(ended or "", "empty_reply"))
    tokens = (choice.get("logprobs") or {}).get("content")
    return Sample(
        text, None, choice_probabilities(tokens, task.questions) if tokens and task.wants_probabilities else None
    )


def _count(usage: Mapping[str, Any], name: str) -> int | None:
    return count if isinstance(count := usage.get(name), int) and count >= 0 else None


def _was_cut(prompt: str, tokens: int) -> bool:
    """Whether the server read too few tokens for this prompt, as when Ollama drops what does not fit."""
    if tokens < 256 or len(prompt) < 6 * tokens:
        return False
    # No tokenizer joins words, and a script that has no spaces takes about a token a character.
    unspaced = len(re.findall(r"[\u3040-\ud7af]", prompt))
    return len(prompt.split()) + unspaced / 6 > tokens or len(prompt) > 64 * tokens


@lru_cache(256)
def _schema_format(task: Task) -> dict[str, Any]:
    schema = orjson.Fragment(orjson.dumps(task.schema))
    return {"type": "json_schema", "json_schema": {"name": "verdict", "strict": task.strict, "schema": schema}}


@lru_cache(256)
def _shape(task: Task) -> str:
    return "Reply with only a JSON object that fits this schema:\n" + orjson.dumps(task.schema).decode()
