"""A suite against a real llama-server. Needs that program on PATH and the `gguf` package; downloads 270 MB."""

import json
import shutil
import socket
import subprocess
import time
from http.client import HTTPConnection

import pytest

from tests.live.command import nightjudge, rows

pytestmark = pytest.mark.live

SUITE = """
name: llama
dataset: cases.jsonl
models:
  small: {{provider: llamacpp, model: smollm2, base_url: "{base_url}", timeout: 300}}
judges:
  quality:
    criteria:
      correct: {{description: Is the answer correct?, scale: binary}}
      clarity: {{description: How clear is the answer?}}
gate: {{min_coverage: 0.5}}
"""
CASES = [
    {"id": "france", "input": "What is the capital of France?", "output": "Paris."},
    {"id": "sum", "input": "What is two plus two?", "output": "Five."},
    {"id": "sky", "input": "What colour is a clear sky?", "output": "It is blue."},
    {"id": "long", "input": "Count for me.", "output": " ".join(map(str, range(2000)))},
]


def is_ready(port):
    connection = HTTPConnection("127.0.0.1", port, timeout=5)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()


@pytest.fixture
def base_url(tmp_path):
    pytest.importorskip("gguf")
    if not (program := shutil.which("llama-server")):
        pytest.skip("llama-server is not on PATH")
    from tests.live.gguf_model import write_gguf

    model, log = tmp_path / "smollm2.gguf", tmp_path / "server.log"
    write_gguf(model)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} --offline --alias smollm2 --ctx-size 2048 --parallel 1 --threads 1"
    with log.open("w") as output:
        server = subprocess.Popen([program, "--model", model, *options.split()], stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 60
        while not is_ready(port):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        server.kill()
        server.wait()
        model.unlink()


def test_short_cases_are_judged_and_one_past_the_context_is_too_long(base_url, tmp_path):
    suite, store = tmp_path / "suite.yaml", tmp_path / "results"
    suite.write_text(SUITE.format(base_url=base_url))
    (tmp_path / "cases.jsonl").write_text("\n".join(map(json.dumps, CASES)))

    done = nightjudge("run", suite, store=store)

    assert done.returncode == 0, done.stdout + done.stderr
    scores = rows("select * from scores where criterion <> 'overall'", store)
    assert len(scores) == 2 * len(CASES)
    for row in scores:
        if row["case_id"] == "long":
            assert (row["verdict"], row["error"], row["score"]) == ("invalid", "too_long", None)
        else:
            assert row["verdict"] in ("pass", "fail"), row
            assert row["model"] == "smollm2" and 0 <= row["score"] <= 1
    calls = rows("select status, input_tokens from calls", store)
    assert [call["status"] for call in calls].count("too_long") == 1
    assert all(call["input_tokens"] > 0 for call in calls if call["status"] == "ok")
