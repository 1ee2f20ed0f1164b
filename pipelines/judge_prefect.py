"""The way into Prefect. Importing it takes seconds, so whatever can be done without it comes first."""

import logging
import os
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from judge_core.errors import UsageError
from pipelines.judge_server import ThrowAwayServer

if TYPE_CHECKING:
    from judge_core.run.finish import Outcome

_DEFAULTS = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
}
_SMALL_BYTES = 2 << 20


def switch_off_analytics() -> None:
    """Must come before Prefect is imported. What the user has set stays."""
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)


def run_flow(suite: str, store: str | None, **options: Any) -> "Outcome":
    """Run the flow for the command line: give the outcome whatever the gate said, and raise as `execute` does."""
    switch_off_analytics()
    server = None if api_is_configured() else ThrowAwayServer()
    check_early(suite, store, **options)
    if server:
        server.adopt()

    from prefect.context import refresh_global_settings_context

    from judge_core.run.progress import on_stderr
    from pipelines.judge_flow import GateNotPassed, judge_suite
    from pipelines.judge_ui import display

    quieten()
    display.set(on_stderr)
    if server:
        server.wait()
    refresh_global_settings_context()
    require_api()
    try:
        outcome: Outcome = judge_suite(suite, store, **options)
    except GateNotPassed as verdict:
        outcome = verdict.outcome
    return outcome


def check_early(suite: str, store: str | None, **options: Any) -> None:
    """Find the faults that take only a moment to find. The plan step finds the rest."""
    from judge_core.cases.dataset import Dataset
    from judge_core.run.options import Options
    from judge_core.run.shards import check_against
    from judge_core.store.store import Store
    from judge_core.suite.load import load_suite

    logging.disable(logging.WARNING)  # the flow will say it all again
    try:
        given, loaded = Options(**options), load_suite(suite, Store(store))
        if (source := given.dataset or loaded.dataset) and not loaded.incremental and _is_small_or_missing(source):
            dataset = Dataset(source, loaded.columns, limit=given.limit)
            check_against(loaded, dataset, next(dataset.batches(_SMALL_BYTES, _SMALL_BYTES)))
        loaded.require_keys()
    finally:
        logging.disable(logging.NOTSET)


def _is_small_or_missing(dataset: str) -> bool:
    if (path := Path(dataset).expanduser()).exists():
        return path.is_file() and path.stat().st_size < _SMALL_BYTES
    return not set(dataset) & set(":*?[")


def require_api() -> None:
    from prefect import get_client

    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise UsageError(
                f"Cannot reach the Prefect API at {client.api_url.copy_with(userinfo=b'')}: "
                f"{str(error).splitlines()[0] if str(error) else type(error).__name__}. "
                "Start it, or set PREFECT_API_URL to another, or to nothing to do without."
            )


def quieten() -> None:
    """The command says how the run went, so Prefect's account of it goes only to the API."""
    for handler in logging.getLogger().handlers:
        handler.addFilter(_is_news)


def is_quiet() -> bool:
    return any(_is_news in handler.filters for handler in logging.getLogger().handlers)


def _is_news(record: logging.LogRecord) -> bool:
    if record.name.startswith(("prefect.flow_runs", "prefect.task_run")):
        return False
    return not str(record.msg).startswith("Still processing items")


def api_is_configured() -> bool:
    """Whether Prefect will find the address of an API. It looks in these places, in this order."""
    variables = {name.upper(): value for name, value in (_dotenv() | dict(os.environ)).items() if value is not None}
    projects = _toml(Path("prefect.toml")), _toml(Path("pyproject.toml")).get("tool", {}).get("prefect", {})
    home = Path(os.environ.get("PREFECT_HOME") or "~/.prefect").expanduser()
    paths = variables.get("PREFECT_PROFILES_PATH"), *(project.get("profiles_path") for project in projects)
    profiles = _toml(Path(next(filter(None, paths), home / "profiles.toml")))
    profile = profiles.get("profiles", {}).get(os.environ.get("PREFECT_PROFILE") or profiles.get("active"), {})
    in_projects = (project.get("api", {}).get("url") for project in projects)
    found = variables.get("PREFECT_API_URL"), *in_projects, profile.get("PREFECT_API_URL")
    return bool(next((url for url in found if url is not None), None))


def _dotenv() -> dict[str, str | None]:
    if not Path(".env").is_file():
        return {}
    from dotenv import dotenv_values

    with suppress(OSError, ValueError):
        return dotenv_values(".env")
    return {}


def _toml(path: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        return tomllib.loads(path.read_text(encoding="utf-8"))
    return {}
