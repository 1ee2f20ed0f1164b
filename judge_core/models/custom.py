"""The back end that is the user's own Python: a model, or a target's function."""

import json
from typing import Any

from judge_core import user_code
from judge_core.models.protocol import Call, Fault, Remedy, Reply, Sample


class CustomModel:
    """Calls `complete(messages, schema)`, which gives the reply as text or already decoded."""

    max_samples = 1

    def __init__(self, code: user_code.UserCode) -> None:
        self._code = code

    async def send(self, call: Call) -> Reply:
        try:
            reply = await self._invoke(self._code.instance, call)
            text = reply if isinstance(reply, str | None) else json.dumps(reply, ensure_ascii=False)
        except Exception as error:
            # A model's exception is taken for an outage. A target's is more likely about the case.
            remedy = Remedy.ASK_AGAIN if call.request.task.unique else Remedy.RETRY
            raise Fault("exception", remedy, f"{self._code.name} raised {error!r}") from None
        return Reply([Sample(text.encode(errors="replace").decode()) if text else Sample(None, "empty_reply")])

    async def close(self) -> None:
        pass

    async def _invoke(self, model: Any, call: Call) -> Any:
        task, prompt = call.request.task, call.request.prompt
        if not hasattr(model, "complete"):  # a target's function, from input to output
            made = await user_code.call(model, prompt)
            return made if isinstance(made, dict) else {"output": made}
        system = [{"role": "system", "content": task.instructions}] if task.instructions else []
        return await user_code.call(model.complete, [*system, {"role": "user", "content": prompt}], task.schema)
