"""Token estimates and the output cap, learned for each kind of request from the usage that replies report."""

from collections.abc import Mapping
from typing import Any

import orjson

from judge_core.models.protocol import Reply, Request, Task
from judge_core.models.spec import CAP_PARAMS
from judge_core.models.window import Latency

_THINKING = {None: 0, "none": 0, "minimal": 256, "low": 1024, "medium": 3072}
_ENOUGH_REPLIES = 8
_FRAMING_TOKENS = 64


def fixed_cap(params: Mapping[str, Any]) -> int | None:
    """The output cap, if the suite sets one."""
    return next((params[name] for name in CAP_PARAMS if params.get(name)), None)


class Sizer:
    """Providers count the output cap against the allowance, so it should be no larger than replies need."""

    def __init__(self, task: Task, params: Mapping[str, Any]) -> None:
        self.latency = Latency()
        self.fixed_cap = fixed_cap(params)
        self._first_cap = task.reply_tokens + _THINKING.get(params.get("reasoning_effort"), 8192)
        self._fixed_bytes = len(task.instructions.encode()) + (len(orjson.dumps(task.schema)) if task.schema else 0)
        self._tokens_per_byte, self._replies = 0.25, 0
        self.usual_output, self._longest_output = self._first_cap / 2, 0.0

    def bytes_of(self, request: Request) -> int:
        return self._fixed_bytes + len(request.prompt.encode())

    def input_tokens(self, size: int) -> float:
        return size * self._tokens_per_byte + 1

    def most_input_tokens(self, size: int) -> int:
        """A bound for the cost cap: a token is at least a byte, and the schema may be sent twice."""
        return size + self._fixed_bytes + _FRAMING_TOKENS

    def output_cap(self, size: int) -> int:
        needed = 1.5 * self._longest_output + 32
        # OpenAI charges the larger of the cap and the use, so a cap up to the use is free.
        free = self.input_tokens(size) + self.usual_output if self._replies >= _ENOUGH_REPLIES else self._first_cap
        return self.fixed_cap or int(max(needed, min(self._first_cap, free)))

    def learn(self, size: int, reply: Reply) -> None:
        if not reply.input_tokens or reply.output_tokens is None:
            return
        self._replies += 1
        weight, output = 1 / min(self._replies, 20), reply.output_tokens / len(reply.samples)
        self._tokens_per_byte += weight * (min(1.0, reply.input_tokens / max(1, size)) - self._tokens_per_byte)
        self.usual_output += weight * (output - self.usual_output)
        self._longest_output = max(output, self._longest_output * 0.99)
