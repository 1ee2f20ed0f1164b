import asyncio
import threading

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import judge_core
from judge_core import UsageError
from tests.fake_provider import error

ROWS = {"question": ["Q1", "Q2"], "answer": ["[[helpful=5]]", "[[helpful=1]]"]}


class Constant:
    def __init__(self, choice):
        self.choice, self.loops = choice, []

    async def complete(self, messages, schema):
        self.loops.append(asyncio.get_running_loop())
        return {name: {"reason": "As ever.", "choice": self.choice} for name in schema["properties"]}


def suite(model):
    return {"models": {"m": model}, "judges": {"quality": {"criteria": {"helpful": "Helpful?"}}}}


def test_one_answer_is_judged_in_one_line_and_prints_its_reasons():
    result = judge_core.judge("Is it polite?", output="Go away.", model=Constant(2))
    assert (result.passed, bool(result), result.verdict, result.overall) == (False, False, "fail", 0.25)
    assert str(result) == "fail (0.25)\n  quality: fail 2: As ever."


def test_whatever_is_passed_is_shown_to_the_judge(project):
    judge_core.judge("Supported?", model=project.model(), output="OUT", context=["PASSAGE"], policy="POLICY")
    assert all(text in project.provider.requests[0].prompt for text in ("OUT", "PASSAGE", "POLICY"))


def test_a_rejected_key_raises_and_an_outage_is_invalid(project):
    project.provider.script = lambda request: error(401)
    with pytest.raises(UsageError, match="TEST_KEY"):
        judge_core.judge("Good?", output="A", model=project.model())
    project.provider.script = lambda request: error(500)
    result = judge_core.judge("Good?", output="A", model=project.model())
    assert (result.verdict, result.overall, result.passed) == ("invalid", None, False)


@pytest.mark.parametrize("library", ["asyncio", "uvloop"])
def test_the_sync_api_works_inside_a_running_loop_twice(project, library):
    async def notebook():
        return [judge_core.judge("Good?", output="A", model=project.model()).passed for _ in range(2)]

    assert pytest.importorskip(library).run(notebook()) == [True, True]


@pytest.mark.parametrize("table", [pl.DataFrame, pd.DataFrame, pa.table])
def test_a_suite_runs_on_a_table_and_gives_frames(project, table):
    result = judge_core.run_suite(suite(project.model()), table(ROWS))
    assert result.scores.filter(criterion="helpful")["value"].to_list() == [5, 1]
    assert result.summary.filter(criterion="overall")["mean"].item() == 0.5
    assert (result.differences, len(result.cases), len(result.votes)) == (None, 2, 0)
    assert "helpful" in str(result)


def test_two_settings_of_one_model_class_do_not_share_replies():
    means = [judge_core.run_suite(suite(Constant(choice)), pl.DataFrame(ROWS)).summary["mean"][0] for choice in (5, 1)]
    assert means == [1, 0]


def test_the_async_api_calls_the_model_on_the_callers_loop():
    async def main():
        model = Constant(4)
        assert (await judge_core.ajudge("Good?", output="A", model=model)).passed
        assert (await judge_core.arun_suite(suite(model), pl.DataFrame(ROWS))).passed
        return set(model.loops) == {asyncio.get_running_loop()}

    assert asyncio.run(main())


def test_cancelling_an_async_run_keeps_the_reply_in_flight(project):
    asked = threading.Event()
    project.provider.script = lambda request: asked.set() or (project.provider.closing.wait(0.3) and None)

    async def main():
        running = asyncio.ensure_future(judge_core.arun_suite(suite(project.model()), pl.DataFrame(ROWS)))
        await asyncio.to_thread(asked.wait)
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running
        return await judge_core.arun_suite(suite(project.model()), pl.DataFrame(ROWS))

    assert asyncio.run(main()).passed
    assert len(project.provider.requests) == 2


def test_expected_verdicts_prove_that_the_judge_fails_bad_answers():
    cases = pl.DataFrame(ROWS).with_columns(expected_verdict=pl.lit("fail"))
    assert judge_core.run_suite(suite(Constant(1)), cases).verdict == "pass"
    assert judge_core.run_suite(suite(Constant(5)), cases).verdict == "fail"
