import asyncio
import threading

import pytest

from judge_core.models.decision.batcher import Batcher


def test_jobs_of_like_length_share_a_batch_that_is_answered_before_later_ones_run():
    batches, first_answered = [], threading.Event()

    def run(jobs):
        assert not batches or first_answered.wait(5)
        batches.append(jobs)
        return [-job for job in jobs]

    async def main():
        batcher = Batcher(run, threads=1, batch_length=20)
        results = {job: batcher.submit(job, job) for job in (50, 2, 9, 1, 10, 3)}
        await results[1]
        first_answered.set()
        assert await asyncio.gather(*results.values()) == [-job for job in results]
        await batcher.close()

    asyncio.run(main())
    assert batches == [[1, 2, 3], [9, 10], [50]]


def test_a_failing_batch_fails_only_its_own_jobs_and_a_withdrawn_job_is_not_run():
    seen = []

    def run(jobs):
        seen.extend(jobs)
        return [1 / job for job in jobs]

    async def main():
        batcher = Batcher(run, threads=1, batch_length=1)
        failing, withdrawn, fine = (batcher.submit(job, 1) for job in (0, 1, 2))
        withdrawn.cancel()
        with pytest.raises(ZeroDivisionError):
            await failing
        assert await fine == 0.5
        await batcher.close()

    asyncio.run(main())
    assert seen == [0, 2]


def test_closing_leaves_no_job_waiting():
    async def main():
        batcher = Batcher(lambda jobs: jobs, threads=1, batch_length=1)
        results = [batcher.submit(job, 1) for job in range(100)]
        await results[0]
        results.append(batcher.submit(100, 1))
        await batcher.close()
        assert all(result.done() for result in results) and results[-2].cancelled()

    asyncio.run(main())
