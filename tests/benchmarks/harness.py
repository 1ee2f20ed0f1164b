"""What the benchmarks of whole commands share: cases, a suite, an endpoint and a stopwatch."""

import json
import os
import subprocess
import sys
import time
import urllib.request
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq

RUBRIC = {
    "criteria": {
        "helpfulness": "Was the response helpful and actionable?",
        "accuracy": "Was the factual information correct?",
        "clarity": "Is the response clear and concise?",
    }
}
_WORDS = [f"{start}{end}" for start in "bcdfghklmnprstvw" for end in ("at", "ill", "order", "e", "ount", "ing", "us")]
# A child's peak memory starts at its parent's, so the command is started from a process that holds nothing.
_TIMER = """import os, subprocess, sys
usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(os.waitstatus_to_exitcode(usage[1]), usage[2].ru_utime + usage[2].ru_stime, usage[2].ru_maxrss / 1024)"""


@contextmanager
def endpoint(**settings):
    command = [sys.executable, "-m", "tests.benchmarks.load_server", json.dumps(settings)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        yield server.stdout.readline().strip()


def ledger(url):
    with urllib.request.urlopen(f"{url}/stats") as reply:
        return Counter(json.load(reply))


def cases(rows, first=0, words=80):
    """Cases of a usual size, about 2 kB: a question, an answer of `words` words, a reference and three passages."""
    random = np.random.default_rng(first)
    sentences = pl.Series([" ".join(random.choice(_WORDS, 10)) + "." for _ in range(5000)])

    def text(length):
        return pl.concat_str(
            [sentences.gather(random.integers(0, 5000, rows)) for _ in range(length // 10)], separator=" "
        )

    number = pl.int_range(first, first + rows)
    return pl.select(
        id=pl.format("c{}", number),
        input=text(20),
        output=text(words),
        expected=text(30),
        context=pl.concat_list(text(60), text(60), text(60)),
        topic=pl.format("t{}", number % 5),
        duration_ms=number * 7919 % 9000,
    )


def write_cases(path, rows, **shape):
    parts = (cases(min(10_000, rows - first), first, **shape).to_arrow() for first in range(0, rows, 10_000))
    with pq.ParquetWriter(path, (part := next(parts)).schema) as writer:
        writer.write_table(part)
        for part in parts:
            writer.write_table(part)


def write_suite(folder, url="http://127.0.0.1:1/v1", **changes):
    suite = {"dataset": "cases.parquet", "slices": ["topic"], "judges": {"quality": RUBRIC}}
    suite["models"] = {"a": {"model": "judge-a", "base_url": url}}
    (folder / "suite.yaml").write_text(json.dumps(suite | changes))
    return folder / "suite.yaml"


def project(scratch, name, rows=0, **shape):
    (folder := scratch / name).mkdir()
    if rows:
        write_cases(folder / "cases.parquet", rows, **shape)
    return folder


@dataclass
class Timing:
    seconds: float
    cpu: float
    megabytes: float

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"

    def rate(self, count):
        return f"{count / self.seconds:,.0f} cases a second ({self})"


def timed(folder, *arguments, program=None, codes=(0,)):
    """The whole process, from start to exit."""
    command = [
        sys.executable,
        "-c",
        _TIMER,
        program or Path(sys.executable).with_name("nightjudge"),
        *map(str, arguments),
    ]
    env = os.environ | {"NIGHTJUDGE_STORE": str(folder / "results"), "PREFECT_API_URL": "", "JUDGE_MODEL": ""}
    start = time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, check=True)
    seconds, (code, cpu, megabytes) = time.perf_counter() - start, map(float, done.stdout.split())
    assert code in codes, done.stderr
    return Timing(seconds, cpu, megabytes)
