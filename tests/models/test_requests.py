"""What goes on the wire, and what it costs."""

import gzip
import json

import pytest

from judge_core import RunStopped, UsageError
from judge_core.models.spec import ModelSpec
from tests.fake_provider import Response, completion

GOOD = {"helpful": {"reason": "Fine.", "choice": 4}}
PRICED = {"price": {"input": 1000, "output": 2000}}


@pytest.mark.parametrize(
    ("preset", "cap"),
    [
        *((name, "max_completion_tokens") for name in ("openai", "groq", "azure")),
        *((name, "max_tokens") for name in ("anthropic", "gemini", "openrouter", "vllm", "llama.cpp", "ollama")),
    ],
)
def test_each_preset_sends_a_strict_schema_with_its_own_key(project, monkeypatch, preset, cap):
    model = {"provider": preset, "model": "m", "base_url": project.provider.url}
    if variable := ModelSpec(**model).api_key_env:
        monkeypatch.setenv(variable, f"key-for-{preset}")
    assert project.run(1, models={"a": model}).passed
    (request,) = project.provider.requests
    assert request.body.keys() == {"model", "messages", "response_format", "temperature", cap}
    assert request.body["response_format"]["json_schema"]["strict"] is True
    assert request.headers["authorization"] == f"Bearer {f'key-for-{preset}' if variable else 'none'}"


def test_params_reasoning_and_the_model_override_are_sent(project, monkeypatch):
    monkeypatch.setenv("JUDGE_MODEL", "newer")
    judges = {"quality": {"criteria": {"helpful": "Helpful?"}, "reasoning": "low"}}
    model = {"params": {"temperature": None, "seed": 7, "max_tokens": 99}, "base_url": project.provider.url + "?v=1"}
    project.run(1, judges=judges, model=model)
    (request,) = project.provider.requests
    assert request.path == "/v1/chat/completions?v=1"
    sent = {name: value for name, value in request.body.items() if name not in ("messages", "response_format")}
    assert sent == {"model": "newer", "reasoning_effort": "low", "seed": 7, "max_tokens": 99}


def test_openai_caches_only_the_fixed_part_of_a_long_prompt(project):
    project.run(["word " * 1000], model={"provider": "openai"})
    (request,) = project.provider.requests
    assert request.body["prompt_cache_options"] == {"mode": "explicit"}
    assert request.system[0]["prompt_cache_breakpoint"] == {"mode": "explicit"}


def test_a_missing_key_is_found_before_any_call(project, monkeypatch):
    monkeypatch.delenv("TEST_KEY")
    with pytest.raises(UsageError, match="set the environment variable TEST_KEY"):
        project.run()
    assert not project.provider.requests


def test_cost_counts_retries_and_not_cache_hits(project):
    replies = iter([completion("Hm.", usage=(100, 10)), completion(GOOD, usage=(100, 20))])
    project.provider.script = lambda request: next(replies)
    assert project.run(1, model=PRICED).calls["cost"].to_list() == pytest.approx([0.12, 0.14])
    assert project.run(1, model=PRICED).calls.is_empty()


def test_an_unknown_price_or_usage_is_null_not_zero(project):
    assert project.run(1).calls["cost"].to_list() == [None]
    project.provider.script = lambda request: completion(GOOD, usage=None)
    assert project.run(1, model=PRICED, options={"fresh": True}).calls["cost"].to_list() == [None]


def test_published_prices_take_cached_and_hidden_tokens_into_account(project):
    from genai_prices import Usage, calc_price

    reply = completion(GOOD, usage=(2000, 100))
    reply.body["usage"] |= {"prompt_tokens_details": {"cached_tokens": 1024}, "total_tokens": 2400}
    project.provider.script = lambda request: reply
    calls = project.run(1, model={"provider": "groq", "model": "openai/gpt-oss-120b"}).calls
    usage = Usage(input_tokens=2000, cache_read_tokens=1024, output_tokens=400)
    assert calls["cost"][0] == pytest.approx(
        float(calc_price(usage, "openai/gpt-oss-120b", provider_id="groq").total_price)
    )


def test_calls_in_flight_cannot_pass_the_cost_cap(project):
    project.provider.script = lambda request: completion(GOOD, usage=(300, request.body["max_tokens"]))
    with pytest.raises(RunStopped, match=r"cost cap of \$20"):
        project.run(100, model=PRICED, options={"max_cost": 20})
    assert 15 < sum(0.3 + 0.002 * request.body["max_tokens"] for request in project.provider.requests) <= 20
    project.provider.script = lambda request: None
    assert len(project.run(100, model=PRICED).calls) == len(project.provider.requests) == 100


def test_a_cost_cap_needs_a_price(project):
    with pytest.raises(UsageError, match="needs the price of judge-a"):
        project.run(options={"max_cost": 1})


def test_a_proxy_from_the_environment_is_used(project, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", project.provider.url.removesuffix("/v1"))
    assert project.run(1, model={"base_url": "http://127.0.0.1:1/v1"}).passed
    assert project.provider.requests[0].path == "http://127.0.0.1:1/v1/chat/completions"


def test_a_compressed_reply_is_read(project):
    packed = gzip.compress(json.dumps(completion(GOOD).body).encode())
    project.provider.script = lambda request: Response(packed, headers={"content-encoding": "gzip"})
    assert project.run(1).scores["value"][0] == 4
