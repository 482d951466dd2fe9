"""The `model` of the OpenAI Agents example. It asks the shell for 6 * 7, and answers with the output."""

from agents import set_tracing_disabled
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

set_tracing_disabled(True)
model = ScriptedModel(
    [
        [function_call("exec_command", {"cmd": "echo $((6 * 7))", "yield_time_ms": 30000}, call_id="1")],
        ModelStep.respond(lambda call: [assistant_message(call.input[-1]["output"].split("Output:\n")[1])]),
    ]
)
