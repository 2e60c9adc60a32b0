"""Tool calls and tool definitions, from each provider's form into that of transformers."""

from typing import Any

import orjson

from dataprep.core.aliases import Json
from dataprep.core.conversation import SpelledArguments
from dataprep.core.wording import quoted
from dataprep.sources.mapping.cells import (
    BadRow,
    as_json,
    as_list,
    exact_copy,
    first_of,
    parse_nested,
)

_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input", "params")
_ID_KEYS = ("call_id", "id", "toolUseId")
# Keys under which Bedrock and Gemini hold one definition, or a list of them.
_DEFINITION_KEYS = ("toolSpec", "functionDeclarations", "function_declarations")
_SCHEMA_KEYS = ("input_schema", "inputSchema")


def tool_calls(value: Any) -> list[Json]:
    return [_tool_call(call) for call in as_list(parse_nested(value, "tool call") or [])]


def _tool_call(call: Any) -> Json:
    """Its arguments become an object, also where they come as a string of JSON."""
    call = parse_nested(call, "tool call")
    function = call.get("function") or call if isinstance(call, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise BadRow("a tool call has no name")
    given = first_of(function, *_ARGUMENT_KEYS)
    known = ("name", "type", "index", "status", *_ID_KEYS)
    if given is None and (
        others := [key for key in function if key not in known and function[key]]
    ):
        raise BadRow(f"a tool call has no arguments, but a key {quoted(others[:1])}")
    arguments = as_json(parse_nested(given, "tool arguments") or {}, depth=2)
    if isinstance(arguments, dict) and isinstance(given, str) and given.lstrip().startswith('{"'):
        arguments = SpelledArguments(arguments)
        arguments.spelling = given
    named = {"id": as_json(id_)} if (id_ := first_of(call, *_ID_KEYS)) else {}
    body = {"name": as_json(function["name"]), "arguments": arguments}
    return {**named, "type": "function", "function": body}


class ToolLists:
    """Reads a chunk's lists of tools. Rows that have equal ones get the very same list, so that
    later stages too handle each only once."""

    def __init__(self) -> None:
        self._known: dict[str | bytes, list[Json] | None] = {}

    def read(self, value: Any) -> list[Json] | None:
        """Raises ValueError for a value that orjson's parser may have changed."""
        if value is None:
            return None
        key = value if isinstance(value, str) else orjson.dumps(value)
        # orjson writes NaN as null, so a key with that may stand for two values.
        is_unchecked = isinstance(key, bytes) and (key not in self._known or b"null" in key)
        if is_unchecked and any(exact_copy(tool) is None for tool in as_list(value)):
            raise ValueError
        if key not in self._known:
            self._known[key] = tool_definitions(value)
        return self._known[key]

    def read_any(self, value: Any) -> list[Json] | None:
        """For a value that is known to be as the input has it."""
        try:
            return self.read(value)
        except (TypeError, ValueError):
            return tool_definitions(value)


def tool_definitions(value: Any) -> list[Json] | None:
    given = as_json(parse_nested(value, "tools (see --tools-column)")) or []
    if isinstance(given, dict):
        # Bedrock's toolConfig holds the tools, and Gemini's only says when to call them.
        given = [] if "functionCallingConfig" in given else given.get("tools", given)
    tools = [parse_nested(tool, "tools") for tool in as_list(given)]
    if all(isinstance(tool, dict) for tool in tools):
        tools = [
            one for tool in tools for one in as_list(first_of(tool, *_DEFINITION_KEYS) or tool)
        ]
    if not all(isinstance(tool, dict) for tool in tools):
        raise BadRow("tools are not a list of objects")
    return list(map(_definition, tools)) or None


def _definition(tool: Json) -> Json:
    if "function" in tool:
        return tool
    if isinstance(schema := first_of(tool, *_SCHEMA_KEYS), dict):
        others = {key: value for key, value in tool.items() if key not in _SCHEMA_KEYS}
        tool = {**others, "parameters": schema.get("json", schema)}
    return {"type": "function", "function": tool}
