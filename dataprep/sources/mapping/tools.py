"""Tool calls, from each provider's form into that of transformers, and a chunk's tools."""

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
from dataprep.sources.mapping.definitions import CUSTOM_ARGUMENT, qualified, tool_definitions

_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input", "params")
_ID_KEYS = ("call_id", "id", "toolUseId")
# A call with no arguments may have these keys. Any other may hold arguments that would be lost.
_OTHER_KEYS = ("name", "namespace", "type", "index", "status", "caller", "cache_control", *_ID_KEYS)


def tool_calls(value: Any) -> list[Json]:
    return [_tool_call(call) for call in as_list(parse_nested(value, "tool call") or [])]


def _tool_call(call: Any) -> Json:
    call = parse_nested(call, "tool call")
    function = (
        call.get("function") or call.get("custom") or call if isinstance(call, dict) else None
    )
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise BadRow("a tool call has no name")
    if call.get("type") in ("custom", "custom_tool_call") and isinstance(
        function.get("input"), str
    ):
        arguments = {CUSTOM_ARGUMENT: as_json(function["input"])}  # free text, even if it is JSON
    else:
        arguments = _arguments(function)
    named = {"id": as_json(id_)} if (id_ := first_of(call, *_ID_KEYS)) else {}
    name = as_json(qualified(function["name"], call.get("namespace")))
    return {**named, "type": "function", "function": {"name": name, "arguments": arguments}}


def _arguments(function: Json) -> Any:
    """The arguments become an object, also where they come as a string of JSON."""
    given = first_of(function, *_ARGUMENT_KEYS)
    if given is None:
        others = [key for key in function if key not in _OTHER_KEYS and function[key]]
        if others:
            raise BadRow(f"a tool call has no arguments, but a key {quoted(others[:1])}")
    arguments = as_json(parse_nested(given, "tool arguments") or {}, depth=2)
    if isinstance(arguments, dict) and isinstance(given, str) and given.lstrip().startswith('{"'):
        arguments = SpelledArguments(arguments)
        arguments.spelling = given
    return arguments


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
