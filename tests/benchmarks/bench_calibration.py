"""Calibration and the cascade against public labels: Topical-Chat (Mehri and Eskenazi, 2020) and BEGIN (Dziri et al.,
2022). The embedded model judges BEGIN unless the scratch folder's store has its replies."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from judge_core import Store, run_suite
from judge_core.calibration.backtest import backtest
from judge_core.calibration.calibrate import calibrate
from judge_core.calibration.subject import Subject
from judge_core.judges.cascade import Cascade
from tests.benchmarks.bench_embedded import CRITERION, MODEL

PUBLISHED = {"pearson": 0.632796, "spearman": 0.662583, "kendall": 0.487272}
SAMPLES, LABELS, TUNED_ON, TARGET = 500, 200, 1000, 0.05
RUBRIC = {"evidence": ["context", "output"], "criteria": {"faithful": CRITERION}}
EMBEDDED = {"provider": "local", "model": MODEL}


class Annotators:
    """A full judge that answers with BEGIN's labels, which it is shown."""

    async def complete(self, messages, schema):
        faithful = "<human_faithful>\nTrue" in messages[-1]["content"]
        return {"faithful": {"reason": "The label.", "choice": "pass" if faithful else "fail"}}


def run(scratch: Path) -> Iterator[tuple[str, str]]:
    if not (data := os.environ.get("NIGHTJUDGE_BENCH_DATA")):
        return
    store, begin = Store(scratch / "begin-store"), pl.read_parquet(Path(data) / "faithfulness_begin_wow.parquet")
    yield from _correlations(store, Path(data) / "likert_topicalchat.parquet")
    yield from _correction(store, begin)
    yield from _cascade(store, begin)


def _judged(store, name, cases, models, judge):
    suite = {"name": name, "models": models, "judges": {name: judge}}
    return run_suite(suite, cases, store=str(store.root))


def _unieval(case):
    return case.unieval_overall / 2  # it runs to 1.6


def _correlations(store, file):
    result = _judged(store, "unieval", file, {}, {"kind": "code", "python": _unieval})
    facts = calibrate(Subject.of(store, store.run(result.run_id), None, None), "human_overall").facts
    for name, published in PUBLISHED.items():
        yield f"Topical-Chat, UniEval against people: {name.title()}", f"{facts[name]:.6f} (published: {published})"


def _correction(store, begin):
    result = _judged(store, "support", begin, {"embedded": EMBEDDED}, RUBRIC)
    subject, truth = Subject.of(store, store.run(result.run_id), None, None), begin["human_faithful"].mean()
    labels = begin.select("id", "human_faithful")
    figures = pl.concat(calibrate(subject, _shuffled(labels, seed)[:LABELS]).tables[0].rows for seed in range(SAMPLES))
    held = ((figures["corrected_low"] <= truth) & (truth <= figures["corrected_high"])).mean()
    ours, alone = (figures[f"{name}_high"] - figures[f"{name}_low"] for name in ("corrected", "labels_alone"))
    rates = f"{figures['uncorrected'][0]:.1%} uncorrected, {figures['corrected'].mean():.1%} corrected"
    yield f"BEGIN's pass rate of {truth:.1%}, from the embedded model and {LABELS} labels", rates
    yield f"Samples, of {SAMPLES}, whose corrected interval holds it", f"{held:.1%}"
    narrower = f"narrower in {(ours < alone).mean():.1%} of samples"
    yield "Mean width of that interval", f"{ours.mean():.1%} (labels alone: {alone.mean():.1%}; {narrower})"


def _cascade(store, begin):
    # The label reaches the full judge as evidence, and the extract keeps it from the cheap one.
    full = RUBRIC | {"model": "annotators", "evidence": [*RUBRIC["evidence"], "human_faithful"]}
    cascade = {"kind": "cascade", "cheap": "embedded", "full": full, "extract": {it: it for it in RUBRIC["evidence"]}}
    models = {"embedded": EMBEDDED, "annotators": Annotators()}
    whole = _judged(store, "cascade", begin, models, cascade)
    run, labels = store.run(whole.run_id), begin.select("id", "human_faithful")
    cheap = whole.votes.filter(vote="stage=cheap", criterion="faithful").select("label", "confidence", id="case_id")

    splits = []
    for seed in range(SAMPLES):
        shuffled = _shuffled(labels, seed)
        found = backtest(store, run, target=TARGET, labels=shuffled[:TUNED_ON]).table("thresholds").rows
        rest = shuffled[TUNED_ON:].join(cheap, "id").join(found.select("label", least="confidence"), "label")
        accepted = (pl.col("confidence") >= pl.col("least")).fill_null(False)
        wrong = (pl.col("label") == "pass") != pl.col("human_faithful")
        splits.append(rest.select(accepted=accepted.mean(), wrong=(accepted & wrong).mean()))
    splits = pl.concat(splits)
    accepted = splits["accepted"].mean()
    yield f"BEGIN cascade tuned on {TUNED_ON:,} rows: cases accepted among the rest", f"{accepted:.1%}"
    yield "Full judge's calls saved, after the audit", f"{accepted * (1 - Cascade.model_fields['audit'].default):.1%}"
    held = f"{(splits['wrong'] <= TARGET).mean():.1%} (mean disagreement: {splits['wrong'].mean():.1%})"
    yield f"Splits, of {SAMPLES}, in which the target of {TARGET:.0%} holds", held

    shuffled = _shuffled(begin, 0)
    tuning = _judged(store, "cascade", shuffled[:TUNED_ON], models, cascade)
    backtest(store, store.run(tuning.run_id), target=TARGET, save=True)
    rest = _judged(store, "cascade", shuffled[TUNED_ON:], models, cascade)
    verdicts = rest.scores.filter(criterion="faithful").join(labels, left_on="case_id", right_on="id")
    asked = rest.votes.filter(vote="stage=full", criterion="faithful").height / len(verdicts)
    differs = ((verdicts["verdict"] == "pass") != verdicts["human_faithful"]).mean()
    yield "The first split, run end to end", f"{asked:.1%} of cases reach the full judge; {differs:.1%} disagree"


def _shuffled(rows, seed):
    return rows[np.random.default_rng(seed).permutation(len(rows))]
