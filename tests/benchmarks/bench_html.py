"""The HTML page for 100,000 cases of about 1.5 kB with three criteria: writing it, opening it and searching it."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from judge_core.analysis.gate import decide
from judge_core.analysis.render.files import write_files
from judge_core.suite.gate import Gate
from tests.browser import CHROMIUM, chromium, settled
from tests.synthetic import new_store, noisy, write_run

CASES = 100_000


def prose(rng, words):
    """A text per case, of made-up words with the frequencies of real ones, so that it packs no better than prose."""
    vocabulary = pl.Series(["".join(rng.choice(list("etaoinshrdlucmfwyp"), rng.integers(2, 9))) for _ in range(20_000)])
    drawn = (len(vocabulary) ** rng.random(CASES * words)).astype(int) - 1
    return vocabulary.gather(drawn).reshape((CASES, words)).arr.join(" ")


def two_nights(store):
    rng = np.random.default_rng(0)
    truth, topics, inputs = rng.integers(1, 6, CASES), [f"topic-{n % 20}" for n in range(CASES)], prose(rng, 40)
    for name in ("base", "new"):
        judges = {"quality": {criterion: noisy(rng, truth) for criterion in ("helpful", "correct", "tone")}}
        cases = {"input": inputs, "output": prose(rng, 120)}
        yield write_run(store, name, judges, slices={"topic": topics}, cases=cases, rows={"reason": prose(rng, 25)})


def timed(action):
    start = time.perf_counter()
    action()
    return f"{time.perf_counter() - start:.2f} s"


def in_browser(path):
    with chromium() as browser:
        page = browser.new_page(offline=True)
        for what, action in {
            "open, to the first cases": lambda: page.goto(path.as_uri()),
            "filter by slice": lambda: page.select_option("[name=slice-0]", "3"),
            "another criterion": lambda: page.select_option("[name=measure]", "2"),
            "first search": lambda: page.fill("[name=query]", "case-7777"),
            "later search": lambda: page.fill("[name=query]", "tao"),
        }.items():
            yield what, timed(lambda action=action: (action(), settled(page)))


def measure(store, kind, run, baseline, path):
    decision = decide(store, run, Gate(), baseline)
    documents = [decision.report, decision.comparison] if baseline else [decision.report]
    name = f"HTML page, {kind} of {CASES:,} cases"
    yield f"{name}: write", timed(lambda: write_files(store, documents, run, baseline, path, None))
    yield f"{name}: size", f"{path.stat().st_size / 1e6:.0f} MB"
    if CHROMIUM:
        yield from ((f"{name}: {what}", figure) for what, figure in in_browser(path))


def run(scratch: Path) -> Iterator[tuple[str, str]]:
    store = new_store(scratch / "store")
    base, new = two_nights(store)
    yield from measure(store, "run", new, None, scratch / "run.html")
    yield from measure(store, "comparison", new, base, scratch / "comparison.html")
