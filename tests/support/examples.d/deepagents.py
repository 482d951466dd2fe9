"""The `model` of deepagents' example. It has a command work out 6 * 7, and answers with the first line of that."""

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult


class Scripted(BaseChatModel):
    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, *_, **__):
        if messages[-1].type == "tool":
            answer = AIMessage(messages[-1].text.splitlines()[0])
        else:
            call = {"name": "execute", "args": {"command": "echo $((6 * 7))"}, "id": "call"}
            answer = AIMessage("", tool_calls=[call])
        return ChatResult(generations=[ChatGeneration(message=answer)])


model = Scripted()
