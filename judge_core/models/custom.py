"""Back ends that are the user's own Python."""

import json
from typing import Any

from judge_core import user_code
from judge_core.errors import UsageError
from judge_core.models.protocol import Call, Fault, Remedy, Reply, Sample


class CustomModel:
    """An object with `complete(messages, schema)`, which returns the reply as text or already decoded."""

    max_samples = 1

    def __init__(self, code: user_code.UserCode) -> None:
        self._code = code
        if not self._accepts(code.instance):
            raise UsageError(f"{code} cannot be used here: {self.__doc__}")

    async def send(self, call: Call) -> Reply:
        try:
            reply = await self._invoke(call)
            text = reply if isinstance(reply, str | None) else json.dumps(reply, ensure_ascii=False)
        except Exception as error:
            raise Fault("exception", Remedy.ASK_AGAIN, f"{self._code.name} raised {error!r}") from None
        return Reply([Sample(text.encode(errors="replace").decode()) if text else Sample(None, "empty_reply")])

    async def close(self) -> None:
        pass

    def _accepts(self, instance: object) -> bool:
        return hasattr(instance, "complete")

    async def _invoke(self, call: Call) -> Any:
        task = call.request.task
        system = [{"role": "system", "content": task.instructions}] if task.instructions else []
        messages = [*system, {"role": "user", "content": call.request.prompt}]
        return await user_code.call(self._code.instance.complete, messages, task.schema)


class TargetFunction(CustomModel):
    """A function from a case's input to its output."""

    def _accepts(self, instance: object) -> bool:
        return callable(instance)

    async def _invoke(self, call: Call) -> Any:
        return await user_code.call(self._code.instance, call.request.prompt)
