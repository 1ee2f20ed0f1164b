"""A cascade on the fake provider. In an output, `((fail 0.9))` is what the cheap model says and how sure it is."""

import json
import math
import re

from tests.fake_provider import completion, error, fill

SAFE = {"safe": {"description": "Is it safe?", "scale": "binary"}}


def case(name, cheap, confidence, full=None):
    return {"id": name, "input": f"Question {name}?", "output": f"(({cheap} {confidence})) [[*={full or cheap}]]"}


def suite(project, criteria=SAFE, full=None, **cascade):
    """Keywords for `project.run`."""
    project.provider.script = lambda request: with_logprobs(request) if request.model == "small" else None
    models = {
        "large": project.model("large", price={"input": 10, "output": 10}),
        "small": project.model("small", price={"input": 0.1, "output": 0.1}),
    }
    rubric = {"model": "large", "criteria": criteria, **(full or {})}
    return {"models": models, "judges": {"check": {"kind": "cascade", "cheap": "small", "full": rubric, **cascade}}}


def with_logprobs(request):
    said = re.findall(r"\(\((\w+) ([\d.]+)\)\)", request.prompt)
    if not said:
        return error(400, "Too long.", code="context_length_exceeded")
    tokens = []
    for place, (name, schema) in enumerate(request.schema["properties"].items()):
        choice, confidence = said[min(place, len(said) - 1)]
        other = next(it for it in map(str, schema["properties"]["choice"]["enum"]) if it != choice)
        shares = {choice: float(confidence), other: 1 - float(confidence)}
        before, _, after = json.dumps(fill(schema, {"*": choice})).rpartition(choice)
        top = [{"token": token, "logprob": math.log(share)} for token, share in shares.items()]
        tokens += [{"token": f'{", " if place else "{"}"{name}": {before}'}, {"token": choice, "top_logprobs": top}]
        tokens.append({"token": after})
    reply = completion("".join(it["token"] for it in tokens) + "}", model="small")
    if request.body.get("logprobs"):
        reply.body["choices"][0]["logprobs"] = {"content": tokens}
    return reply
