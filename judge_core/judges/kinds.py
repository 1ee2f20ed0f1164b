"""Every kind of judge, as one type that a suite can name by `kind`."""

from typing import Annotated, Any

from pydantic import Discriminator, Tag

from judge_core.judges.cascade import Cascade
from judge_core.judges.code import CodeJudge
from judge_core.judges.condition import Condition
from judge_core.judges.pairwise import Pairwise
from judge_core.judges.panel import Panel
from judge_core.judges.rag import Rag
from judge_core.judges.rubric import Rubric
from judge_core.judges.schema import SchemaJudge


def _kind(given: Any) -> str | None:
    return str(given.get("kind", "rubric")) if isinstance(given, dict) else getattr(given, "kind", None)


AnyJudge = Annotated[
    Annotated[Rubric, Tag("rubric")]
    | Annotated[Rag, Tag("rag")]
    | Annotated[Condition, Tag("condition")]
    | Annotated[CodeJudge, Tag("code")]
    | Annotated[SchemaJudge, Tag("schema")]
    | Annotated[Pairwise, Tag("pairwise")]
    | Annotated[Panel, Tag("panel")]
    | Annotated[Cascade, Tag("cascade")],
    Discriminator(_kind),
]

Panel.model_rebuild()
