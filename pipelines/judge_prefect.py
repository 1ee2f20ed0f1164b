"""The way into Prefect. Importing it takes seconds, so whatever can be done without it comes first."""

import logging
import os
import tomllib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipelines.judge_server import ThrowAwayServer

if TYPE_CHECKING:
    from judge_core.run.finish import Outcome

_DEFAULTS = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
}


def switch_off_analytics() -> None:
    """Must come before Prefect is imported. What the user has set stays."""
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)


def run_flow(suite: str, store: str | None, **options: Any) -> "Outcome":
    """Run the flow for the command line: give the outcome whatever the gate said, and raise as `execute` does."""
    switch_off_analytics()
    server = None if api_is_configured() else _server()
    from prefect.settings import PREFECT_API_URL, temporary_settings

    from judge_core.run.progress import on_stderr
    from pipelines import judge_flow

    for handler in (*logging.getLogger().handlers, *logging.getLogger("prefect._internal").handlers):
        handler.addFilter(_is_news)
    if server:
        server.wait()
    with temporary_settings({PREFECT_API_URL: server.url} if server else {}):
        judge_flow.display.set(on_stderr)
        try:
            return judge_flow.judge_suite(suite, store, **options)
        except judge_flow.GateNotPassed as verdict:
            return verdict.outcome


@cache
def _server() -> ThrowAwayServer:
    return ThrowAwayServer()


def _is_news(record: logging.LogRecord) -> bool:
    """The command says how the run went, so Prefect's account of it goes only to the API."""
    is_account = record.name.startswith(("prefect.flow_runs", "prefect.task_runs"))
    return not is_account and not str(record.msg).startswith("Still processing items")


def api_is_configured() -> bool:
    """Whether the environment, the project's files or the active profile names a Prefect API."""
    if "PREFECT_API_URL" in os.environ:
        return bool(os.environ["PREFECT_API_URL"])
    home = Path(os.environ.get("PREFECT_HOME", "~/.prefect")).expanduser()
    profiles = _toml(Path(os.environ.get("PREFECT_PROFILES_PATH", home / "profiles.toml")))
    profile = profiles.get("profiles", {}).get(os.environ.get("PREFECT_PROFILE", profiles.get("active")), {})
    projects = _toml(Path("prefect.toml")), _toml(Path("pyproject.toml")).get("tool", {}).get("prefect", {})
    return bool(profile.get("PREFECT_API_URL") or any(project.get("api", {}).get("url") for project in projects))


def _toml(path: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        return tomllib.loads(path.read_text(encoding="utf-8"))
    return {}
