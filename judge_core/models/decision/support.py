"""Tells whether a criterion asks if the output is supported by the context.

The embedded model answers that well only when it is put as entailment, whatever words the criterion uses.
"""

import re

from judge_core.models.decision.answers import is_binary, is_scale
from judge_core.models.protocol import Evidence, Question

_SOURCE = (
    r"\b(contexts?|passages?|sources?|documents?|documentation|docs|articles?|polic(y|ies)|knowledge|evidence"
    r"|excerpts?|snippets?|chunks?|references?|facts|(given|provided|retrieved) (text|information))\b"
)
_ALWAYS = (
    r"faithful|grounded|attributable|entail|hallucinat|fabricat|\bunsupported|\b(made|makes?|making)\b.{0,12}\bup\b"
)
_OF_A_SOURCE = (
    r"\b(supported|back(s|ed)|substantiat|justif|verif|deriv|infer|invent(s|ed|ing)?\b|contradict|conflict|consistent"
    r"|agree|match|align|accurate|correct|true|stick|in line with|beyond|outside|only|based (\w+ )?on|rel(y|ies) on"
    r"|(found|stated|appears?|present|contained) in|(follows?|comes?|taken|drawn) from)"
)
_SOURCE_SUPPORTS = rf"{_SOURCE} (\w+ly )?(supports?|says?|states?|confirms?)\b"
_SOMETHING_ELSE = (
    r"\b(relevan(ce|cy|t (to|and))|(and|output|answer|reply|response) relevant|helpful|complete(ness)?"
    r"|polite|tone|style|(address|answer)(es|s)? the (\S+ )?(question|input|request|query))\b"
)


def asks_about_support(question: Question, evidence: Evidence) -> bool:
    """False for a criterion that also asks about something else, or that names another column of the evidence."""
    if not (is_binary(question) or is_scale(question)) or not {"context", "output"} <= evidence.keys():
        return False
    wording = " ".join([question.name.replace("_", " "), question.text, *question.choices.values()])
    wording = " ".join(wording.split())

    def says(pattern: str) -> bool:
        return re.search(pattern, wording, re.IGNORECASE) is not None

    others = evidence.keys() - {"input", "context", "output"}
    if says(_SOMETHING_ELSE) or any(says(rf"\b{re.escape(name.replace('_', ' '))}\b") for name in others):
        return False
    return says(_ALWAYS) or says(_SOURCE_SUPPORTS) or (says(_SOURCE) and says(_OF_A_SOURCE))
