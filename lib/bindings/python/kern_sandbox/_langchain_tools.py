"""LangChain's tools as plain functions, for a sandbox's `tools`."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from inspect import Parameter, Signature
from typing import Any

from langchain_core.tools import BaseTool, tool
from langchain_core.utils.function_calling import convert_to_openai_function

from ._errors import SandboxError
from ._types import Functions, Message

TYPES = {
    "string": "str",
    "integer": "int",
    "number": "float",
    "boolean": "bool",
    "object": "dict",
    "null": "None",
}


def _type_of(schema: Message) -> str:
    if "enum" in schema:
        return " | ".join(map(repr, schema["enum"]))
    if "anyOf" in schema:
        return " | ".join(map(_type_of, schema["anyOf"]))
    if schema.get("type") == "array":
        return f"list[{_type_of(schema.get('items', {}))}]"
    return TYPES.get(str(schema.get("type")), "Any")


def _as_function(given: BaseTool, in_event_loop: bool) -> Callable[..., Any]:
    # What a model may fill in, which leaves out the arguments that the application injects.
    schema = convert_to_openai_function(given)["parameters"]
    fields, required = schema.get("properties", {}), schema.get("required", ())
    signature = Signature(
        [
            Parameter(
                name,
                Parameter.POSITIONAL_OR_KEYWORD,
                default=Parameter.empty if name in required else fields[name].get("default"),
                annotation=_type_of(fields[name]),
            )
            for name in sorted(fields, key=lambda name: name not in required)
        ]
    )

    def blocking(*args: object, **kwargs: object) -> Any:
        return given.invoke(signature.bind(*args, **kwargs).arguments)

    async def awaited(*args: object, **kwargs: object) -> Any:
        return await given.ainvoke(signature.bind(*args, **kwargs).arguments)

    has_coroutine = getattr(given, "coroutine", None) is not None
    function: Any = (
        awaited if has_coroutine and (in_event_loop or not getattr(given, "func", None)) else blocking
    )
    notes = [f"{name}: {field['description']}" for name, field in fields.items() if "description" in field]
    function.__signature__, function.__doc__ = signature, "\n".join([given.description, *notes])
    return function  # type: ignore[no-any-return]


def as_functions(tools: Sequence[Any] | Functions | None, in_event_loop: bool) -> Functions | None:
    if tools is None or isinstance(tools, Mapping):
        return tools
    functions = {}
    for given in tools:
        if not isinstance(given, BaseTool) and not callable(given):
            raise SandboxError(
                f"tools must be a list of LangChain tools, and holds {given!r}", setting="tools"
            )
        whole = given if isinstance(given, BaseTool) else tool(given)
        name = re.sub(r"\W", "_", whole.name)
        if name in functions:
            raise SandboxError(f"two tools are called {name}; rename one", setting="tools")
        try:
            functions[name] = _as_function(whole, in_event_loop)
        except ValueError as error:
            raise SandboxError(
                f"the tool {name} cannot be called from code: {error}", setting="tools"
            ) from None
    return functions
