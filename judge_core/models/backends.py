"""The back end for each kind of model. Each is imported when first needed, since the clients are slow to load."""

from judge_core.models.protocol import Backend
from judge_core.models.spec import ModelSpec


def open_backend(spec: ModelSpec) -> Backend:
    if spec.python:
        from judge_core.models.custom import CustomModel

        return CustomModel(spec.python)
    if spec.preset.backend == "embedded":
        from judge_core.models.decision.embedded import EmbeddedModel

        return EmbeddedModel(spec.model)

    from judge_core.models.http import ApiClient

    client = ApiClient(str(spec.base_url), spec.api_key())
    if spec.preset.backend == "decisions":
        from judge_core.models.decision.openai_decisions import OpenAIDecisions

        return OpenAIDecisions(spec.model, client)
    if spec.preset.backend == "jev":
        from judge_core.models.decision.jev import Jev

        return Jev(spec.model, client)

    from judge_core.models.chat import ChatBackend

    return ChatBackend(spec, client)
