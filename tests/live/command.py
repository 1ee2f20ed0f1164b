"""The installed command, as a user runs it."""

import json
import os
import subprocess
import sys
from pathlib import Path


def nightjudge(*arguments, store):
    command = [Path(sys.executable).with_name("nightjudge"), *arguments, "--store", store]
    environment = {name: value for name, value in os.environ.items() if name not in ("JUDGE_MODEL", "PREFECT_API_URL")}
    return subprocess.run(command, capture_output=True, text=True, env=environment)


def rows(query, store):
    done = nightjudge("sql", query, "--format", "json", store=store)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
