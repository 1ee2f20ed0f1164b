"""Runs against an endpoint with no quota, and against one with a quota that the suite does not state."""

import shutil

import polars as pl

from judge_core import Store
from tests.benchmarks.harness import RUBRIC, endpoint, ledger, project, timed, write_suite


def run(scratch):
    with endpoint(latency=0.05) as url:
        folder = project(scratch, "ten", 10)
        yield "`--help`", str(min((timed(folder, "--help") for _ in range(3)), key=lambda it: it.seconds))
        yield "10 cases", str(timed(folder, "run", write_suite(folder, url)))
        for rows in (2_000, 20_000):
            folder = project(scratch, f"usual-{rows}", rows)
            yield f"{rows:,} cases", timed(folder, "run", write_suite(folder, url)).rate(rows)
            folder = project(scratch, f"long-{rows}", rows, words=3500)
            yield f"{rows:,} cases of 20 kB", timed(folder, "run", write_suite(folder, url)).rate(rows)
            shutil.rmtree(folder)
        for count in (3, 30):
            folder = project(scratch, f"judges-{count}", 1000)
            judges = {f"j{at}": RUBRIC | {"instructions": f"Judge {at}."} for at in range(count)}
            yield f"1,000 cases, {count} judges", str(timed(folder, "run", write_suite(folder, url, judges=judges)))
        for name, judge in {"RAG": {"kind": "rag"}, "five trials": RUBRIC | {"trials": 5}}.items():
            folder = project(scratch, name, 5000)
            yield f"5,000 cases, {name}", timed(folder, "run", write_suite(folder, url, judges={"j": judge})).rate(5000)
    for name, headers in {"in the headers": True, "not announced": False}.items():
        with endpoint(latency=0.3, rpm=1200, headers=headers) as url:
            folder = project(scratch, name, 700)
            timed(folder, "run", write_suite(folder, url))
            seconds = (
                Store(folder / "results")
                .sql("select epoch(max(called_at)) - min(epoch(called_at) - latency) from calls")
                .item()
            )
            book = ledger(url)
            used, refused = book["answered"] / (40 + 20 * seconds), book["refused"] / book.total()
            yield f"1,200 a minute, {name}", f"{used:.1%} of the quota, {refused:.1%} refused"
    yield from conditions(scratch)


def conditions(scratch):
    judges = {"slow": {"kind": "condition", "fails_when": "duration_ms > 5000"}}
    folder, number = project(scratch, "short"), pl.int_range(2_000_000)
    texts = {name: pl.format(f"The {name} of case {{}}, in a line.", number) for name in ("input", "output")}
    rows = pl.select(
        id=pl.format("c{}", number), **texts, topic=pl.format("t{}", number % 5), duration_ms=number % 9000
    )
    rows.write_parquet(folder / "cases.parquet")
    yield (
        "A condition, 2,000,000 one-line cases",
        timed(folder, "run", write_suite(folder, judges=judges)).rate(len(rows)),
    )
    folder = project(scratch, "usual", 500_000)
    yield "A condition, 500,000 cases of 2 kB", timed(folder, "run", write_suite(folder, judges=judges)).rate(500_000)
