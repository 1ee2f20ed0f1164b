"""A model as the suite describes it, filled in from its provider's preset."""

import os
import re
import tomllib
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    Field,
    JsonValue,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from judge_core.errors import UsageError
from judge_core.settings import Settings, one_or_many, suite_folder
from judge_core.user_code import Code

PRESETS: dict[str, dict[str, Any]] = tomllib.loads(Path(__file__).with_name("presets.toml").read_text("utf-8"))
_OURS = {"model", "messages", "response_format", "n", "stream"}
CAP_PARAMS = ("max_tokens", "max_completion_tokens")


def _sendable(params: dict[str, JsonValue]) -> dict[str, JsonValue]:
    if taken := _OURS & params.keys():
        raise ValueError(f"nightjudge sets {', '.join(sorted(taken))} itself: take it out of params")
    for name in params.keys() & CAP_PARAMS:
        if not isinstance(cap := params[name], int) or cap < 1:
            raise ValueError(f"{name} must be a whole number above 0. Leave it out to have it sized for you")
    return params


Params = Annotated[dict[str, JsonValue], AfterValidator(_sendable)]


class Price(Settings):
    """US dollars per million tokens."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cached_input: NonNegativeFloat | None = None


class Preset(Settings):
    backend: Literal["chat", "embedded", "decisions", "jev", "python"] = "chat"
    base_url: str | None = None
    api_key_env: str | None = None
    model: str | None = None
    price: Price | None = None
    prices: str | None = None
    cap_param: str = "max_tokens"
    one_sample: bool = False
    explicit_cache: bool = False
    batch_api: bool = False
    batch_ignores_cache: bool = False


class ModelSpec(Settings):
    model: str = ""
    """The provider's id for the model; on Azure, the deployment's name."""
    provider: Annotated[str, Field(json_schema_extra={"enum": list(PRESETS)})] | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    """The environment variable that holds the key."""
    python: Code | None = None
    """Your own model: a class or instance with `async def complete(messages, schema) -> str`."""
    rpm: PositiveFloat | None = None
    """A ceiling on requests a minute. Without one the limit is learned."""
    tpm: PositiveFloat | None = None
    """A ceiling on tokens a minute."""
    concurrency: PositiveInt | None = None
    """A ceiling on calls in flight."""
    timeout: PositiveFloat = 120
    """Seconds for each attempt, by the wall clock."""
    params: Params = {}
    """Sent with every request. Temperature is 0 unless set; null leaves a parameter out."""
    fallback: Annotated[list[str], one_or_many] = []
    """Other models of this suite, tried in order when this one is gone, failing or out of budget."""
    price: Price | None = None
    """Overrides the published price."""

    @model_validator(mode="before")
    @classmethod
    def _fill_from_preset(cls, given: Any, info: ValidationInfo) -> Any:
        if hasattr(given, "complete"):
            return {"python": given}
        if not isinstance(given, dict):
            return given
        if "api_key" in given:
            raise ValueError("keys come from the environment: name the variable with api_key_env")
        if given.get("provider") is None:
            known = (
                name for name, it in PRESETS.items() if it.get("base_url") == str(given.get("base_url")).rstrip("/")
            )
            provider = next(known, None)
        else:
            provider = str(given["provider"]).lower().replace("llama.cpp", "llamacpp")
            if provider not in PRESETS:
                raise ValueError(f"unknown provider {provider!r}: choose from {', '.join(PRESETS)}, or give base_url")
        preset = PRESETS.get(provider or "", {})
        defaults = {key: value for key, value in preset.items() if key in cls.model_fields}
        if (
            provider == "local"
            and given.get("model")
            and (beside := Path(suite_folder(info), str(given["model"]))).is_dir()
        ):
            given = given | {"model": str(beside.resolve())}
        return defaults | given | {"provider": provider}

    @field_validator("base_url")
    @classmethod
    def _plain_address(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parts = urlsplit(url.strip())
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("it must be an http:// or https:// address")
        if parts.username or parts.password or re.search(r"key|token|secret|sig", parts.query, re.IGNORECASE):
            raise ValueError("it must hold no credentials: name the key's variable with api_key_env")
        return parts._replace(path=parts.path.rstrip("/").removesuffix("/chat/completions")).geturl()

    @field_validator("api_key_env")
    @classmethod
    def _variable_name(cls, name: str | None) -> str | None:
        if name is not None and not (re.fullmatch(r"[A-Z_][A-Z0-9_]*|[A-Za-z_]\w{0,30}", name)):
            raise ValueError("it must be the name of an environment variable, such as GROQ_API_KEY, not the key")
        return name

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not self.model and not self.python:
            raise ValueError("give the model's id as `model`")
        if self.preset.backend not in ("embedded", "python") and not self.base_url:
            raise ValueError("give base_url" if self.provider else "give a provider or a base_url")
        return self

    @cached_property
    def preset(self) -> Preset:
        return Preset(backend="python") if self.python else Preset(**PRESETS.get(self.provider or "", {}))

    @property
    def id(self) -> str:
        return self.model or (self.python.name if self.python else "")

    @property
    def address(self) -> str:
        return self.python.fingerprint if self.python else f"{self.preset.backend} {self.base_url}"

    @property
    def quota(self) -> str:
        """The same for all of a suite's entries that draw on one allowance."""
        return f"{self.address} {self.api_key_env} {self.id}"

    @property
    def is_paced(self) -> bool:
        """False for the embedded model, which has a queue of its own and no deadline."""
        return self.preset.backend != "embedded"

    @property
    def max_samples(self) -> int:
        """How many trials to ask for in one call, until the endpoint says otherwise."""
        return 16 if self.preset.backend == "chat" and not self.preset.one_sample else 1

    @property
    def has_batch_api(self) -> bool:
        """An endpoint that we do not know is taken to have one."""
        return self.preset.batch_api or not (self.provider or self.python)

    @property
    def writes_text(self) -> bool:
        return self.preset.backend in ("chat", "python")

    def identity(self) -> list[Any]:
        """What makes this model the same instrument, wherever it is reached."""
        return [self.id, self.params, self.python.fingerprint if self.python else self.preset.backend]

    def api_key(self) -> str | None:
        if self.api_key_env is None:
            return None
        key = os.environ.get(self.api_key_env, "").strip()
        if not key:
            raise UsageError(f"The model {self.id} needs a key: set the environment variable {self.api_key_env}.")
        if not (key.isascii() and key.isprintable()):
            raise UsageError(f"{self.api_key_env} holds characters that no key has. Copy the key again.")
        return key


def fallback_chain(name: str, specs: Mapping[str, ModelSpec]) -> list[str]:
    """A model, its fallbacks, then theirs, each once."""
    chain = [name]
    for model in chain:
        chain += [it for it in dict.fromkeys(specs[model].fallback) if it not in chain]
    return chain
