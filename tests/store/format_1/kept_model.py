"""The model that wrote the store beside this file. Its source is part of every hash there: do not edit it."""

import re

asked = []


class Marks:
    async def complete(self, messages, schema):
        asked.append(prompt := messages[-1]["content"])
        mark = int(re.search(r"Worth (\d)", prompt)[1])
        return {name: {"reason": f"It is worth {mark}.", "choice": mark} for name in schema["properties"]}
