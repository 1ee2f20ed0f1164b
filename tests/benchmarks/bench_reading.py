"""How fast datasets are read, and in how much memory. Each figure comes from a process of its own."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import polars as pl

WRITERS = {"parquet": pl.DataFrame.write_parquet, "jsonl": pl.DataFrame.write_ndjson, "csv": pl.DataFrame.write_csv}


def small_cases(rows: int) -> pl.DataFrame:
    n = pl.int_range(rows)
    return pl.select(
        input=pl.format("Where is order {}, and when will it arrive?", n),
        output=pl.format("Order {} left the depot today and should be with you on Friday.", n),
        topic=pl.format("topic-{}", n % 12),
        duration_ms=n * 7919 % 9000,
        chat=(n * 7919 % rows) // 5,
    )


def run(scratch: Path) -> Iterator[tuple[str, str]]:
    for rows in (100_000, 1_000_000):
        cases = small_cases(rows)
        for kind, write in WRITERS.items():
            write(cases, path := scratch / f"cases.{kind}")
            yield f"read {rows:,} small cases from {kind}", measure(path)
        yield f"read and prepare {rows:,} for the store", measure(scratch / "cases.parquet", "store")
        yield f"group {rows:,} shuffled rows into sessions of five", measure(scratch / "cases.parquet", "sessions")
        cases.with_row_index("id").write_parquet(path := scratch / "ids.parquet")
        yield f"read {rows:,} small cases with ids from parquet", measure(path)
    for rows in (2_000, 20_000):
        cases = small_cases(rows).with_columns(pl.col("output").str.pad_end(20_000, "x"))
        for kind in ("parquet", "jsonl"):
            WRITERS[kind](cases, path := scratch / f"long.{kind}")
            yield f"read {rows:,} cases of 20 kB from {kind}", measure(path)
            path.unlink()
    for files in (200, 2_000):
        (folder := scratch / f"{files}-files").mkdir()
        for number, part in enumerate(small_cases(files * 10).iter_slices(10)):
            part.write_parquet(folder / f"{number:05}.parquet")
        yield f"read {files:,} parquet files of ten cases", measure(folder)


def measure(path: Path, job: str = "read") -> str:
    done = subprocess.run([sys.executable, __file__, path, job], stdout=subprocess.PIPE, text=True, check=True)
    return "{:.2f} s, {:.2f} s of CPU, {} MB at peak".format(*json.loads(done.stdout))


def work(path: str, job: str) -> tuple[float, float, int]:
    from judge_core.cases.dataset import Dataset
    from judge_core.cases.roles import Columns
    from judge_core.cases.sessions import session_cases
    from judge_core.cases.stored import to_stored

    wall, cpu = time.perf_counter(), time.process_time()
    frames = Dataset(path, Columns()).batches(20_000, 16 << 20)
    for frame in session_cases(frames, "chat", None, 20_000, 16 << 20) if job == "sessions" else frames:
        if job == "store":
            to_stored(frame, ["topic"])
    # getrusage would report the parent's peak, which a child inherits.
    peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
    return time.perf_counter() - wall, time.process_time() - cpu, int(peak.split()[1]) >> 10


if __name__ == "__main__":
    print(json.dumps(work(*sys.argv[1:])))
