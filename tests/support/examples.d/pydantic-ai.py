"""The `model` of Pydantic AI's example. It has the tool `shell` work out 6 * 7, and answers with that."""

from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel


def scripted(messages, _):
    last = messages[-1].parts[-1]
    if isinstance(last, ToolReturnPart):
        return ModelResponse([TextPart(last.content.stdout)])
    return ModelResponse([ToolCallPart("shell", {"command": "echo $((6 * 7))"})])


model = FunctionModel(scripted)
