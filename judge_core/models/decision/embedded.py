"""The embedded model: flan-T5 in this process, with no key and no server."""

import asyncio
import os
import threading
from concurrent.futures import Future

from judge_core.models.decision import answers
from judge_core.models.decision.batcher import Batcher
from judge_core.models.decision.convert import converted
from judge_core.models.decision.prompts import Prompt, Prompter
from judge_core.models.decision.t5 import T5, Query
from judge_core.models.protocol import Call, Choice, Reply

_BATCH_TOKENS = 1024
_MOST_THREADS = 16


class EmbeddedModel:
    """`model` is a Hugging Face id or a local folder. It is fetched, converted and loaded by the first call."""

    max_samples = 1

    def __init__(self, model: str) -> None:
        self._model = model
        self._threads = min(_cores(), _MOST_THREADS)
        self._loading: asyncio.Future[tuple[T5, Prompter]] | None = None
        self._batcher = Batcher(self._run, threads=self._threads, batch_length=_BATCH_TOKENS)

    async def send(self, call: Call) -> Reply:
        task = call.request.task
        questions = answers.questions_of(task, self._model)
        self._loading = self._loading or self._load()
        self._t5, prompter = await asyncio.shield(self._loading)
        prompts = [prompter.prompt(question, task.guidance, call.request.evidence) for question in questions]
        shares = await asyncio.gather(*map(self._shares, prompts))
        windows = [window for prompt in prompts for window in prompt.windows]
        sample = answers.sample_of(questions, shares)
        return Reply([sample], model=self._model, input_tokens=sum(map(len, windows)), output_tokens=len(windows))

    async def close(self) -> None:
        await self._batcher.close()

    def _load(self) -> asyncio.Future[tuple[T5, Prompter]]:
        """On a daemon thread, so that Ctrl-C does not wait for a download to end."""
        loaded: Future[tuple[T5, Prompter]] = Future()

        def load() -> None:
            try:
                t5 = T5(converted(self._model), self._threads)
                loaded.set_result((t5, Prompter(t5.vocabulary)))
            except Exception as error:
                loaded.set_exception(error)

        threading.Thread(target=load, name="embedded-model-load", daemon=True).start()
        return asyncio.wrap_future(loaded)

    def _run(self, queries: list[Query]) -> list[list[float]]:
        return self._t5.probabilities(queries)

    async def _shares(self, prompt: Prompt) -> answers.Shares:
        """Only support is asked in several windows, and what one window supports, the context supports."""
        by_window = await asyncio.gather(*(self._window_shares(prompt, window) for window in prompt.windows))
        supported, _ = prompt.openings[0]
        return max(by_window, key=lambda shares: shares[supported])

    async def _window_shares(self, prompt: Prompt, window: list[str]) -> answers.Shares:
        query = Query(window, [opening for _, opening in prompt.openings])
        shares: dict[Choice, float] = {}
        for (choice, _), share in zip(prompt.openings, await self._batcher.submit(query, len(window)), strict=True):
            shares[choice] = min(shares.get(choice, 0) + share, 1)  # Rounding can carry the sum past 1.
        return shares


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
