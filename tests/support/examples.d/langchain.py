"""The `model` of LangChain's examples. It asks each of its tools for 6 * 7, and answers with what they all said."""

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult

ARGUMENTS = {"run_python": {"code": "print(6 * 7)"}, "shell": {"command": "echo $((6 * 7))"}}


class Scripted(BaseChatModel):
    names: tuple = ()
    _llm_type = "scripted"

    def bind_tools(self, tools, **_):
        self.names = tuple(tool.name for tool in tools)
        return self

    def _generate(self, messages, *_, **__):
        replies = {message.text.strip() for message in messages if isinstance(message, ToolMessage)}
        if replies:
            answer = AIMessage(replies.pop() if len(replies) == 1 else f"the tools disagree: {replies}")
        else:
            calls = [{"name": name, "args": ARGUMENTS[name], "id": name} for name in self.names]
            answer = AIMessage("", tool_calls=calls)
        return ChatResult(generations=[ChatGeneration(message=answer)])


model = Scripted()
