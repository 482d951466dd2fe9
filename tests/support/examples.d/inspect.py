"""The `model` of Inspect's example. It has the tool `bash` work out 6 * 7, and answers with that."""

import kern_sandbox.inspect_ai  # noqa: F401 - the examples run on the source, which has no entry point
from inspect_ai.model import ModelOutput, ModelUsage, get_model

NAME = "mockllm/model"


def scripted(messages, *_):
    if messages[-1].role == "tool":
        output = ModelOutput.from_content(NAME, messages[-1].text)
    else:
        output = ModelOutput.for_tool_call(NAME, "bash", {"command": "echo $((6 * 7))"})
    output.usage = ModelUsage()  # or Inspect would download a tokenizer
    return output


model = get_model(NAME, custom_outputs=scripted)
