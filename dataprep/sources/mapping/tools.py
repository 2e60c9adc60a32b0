"""Tool calls, from each provider's form into that of transformers, and a chunk's tools."""

import json
import re
from typing import Any

import orjson

from dataprep.core.conversation import SpelledArguments
from dataprep.core.reasons import BadRow
from dataprep.sources.mapping.cells import (
    TEXT_ALONE,
    as_json,
    as_list,
    exact_copy,
    first_of,
    parse_json,
    parse_nested,
)
from dataprep.sources.mapping.content_parts import TEXT_KEYS, TEXT_TYPES, text_of, with_gap
from dataprep.sources.mapping.definitions import CUSTOM_ARGUMENT, qualified, tool_definitions
from dataprep.support.aliases import Json
from dataprep.support.wording import quoted

_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input", "params")
_ID_KEYS = ("call_id", "id", "toolUseId")
# A call with no arguments may have these keys. Any other may hold arguments that would be lost.
_OTHER_KEYS = ("name", "namespace", "type", "index", "status", "caller", "cache_control", *_ID_KEYS)

_MEDIA_TYPE = re.compile(
    r"(?:input_|output_)?(?:image|audio|video|file|document)(?:_url|_file)?|computer_screenshot"
)
# The keys under which a media part has its bytes or their address.
_PAYLOAD_KEYS = {"source", "data", "base64", "image_url", "audio_url", "file_data", "file_url"}
_BEDROCK_MEDIA = ("image", "audio", "video", "document")
_GEMINI_MEDIA = ("inlineData", "inline_data", "fileData", "file_data")
_TEXT_PART_KEYS = {
    *("type", "annotations", "citations", "cache_control", "prompt_cache_breakpoint"),
    *TEXT_KEYS,
}
# A short stub that breaks off in dots stands for a file, and is ordinary text.
_DATA_URL = re.compile(
    r"\s*data:(?!text/)([\w.+-]+/[\w.+-]+)(?:;[\w=-]+)*;base64,(?![\w+/]{0,200}(?:\.\.\.|…))"
)
# JSON inside a string is parsed only if the string matches this.
_SIGN_OF_BYTES = re.compile(r'base64|imeType"|ime_type"|"bytes"')


def tool_calls(value: Any) -> list[Json]:
    return [_tool_call(call) for call in as_list(parse_nested(value, "tool call") or [])]


def _tool_call(call: Any) -> Json:
    call = parse_nested(call, "tool call")
    function = (
        call.get("function") or call.get("custom") or call if isinstance(call, dict) else None
    )
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise BadRow("bad-call", "a tool call has no name")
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
            raise BadRow(
                "bad-call", f"a tool call has no arguments, but a key {quoted(others[:1])}"
            )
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


def result_text(value: Any) -> Any:
    """A list or an object is its JSON, unless it is a list of content parts."""
    if not isinstance(value, dict | list):
        if isinstance(value, str):
            check_written_result(value)
        return value
    for item in as_list(value):
        if isinstance(item, dict) and (kind := _medium(item)):
            raise _not_text(kind)
    _check_no_bytes(value)
    if not isinstance(value, list) or not value or not all(map(_is_part, value)):
        return _as_written(value)
    text = ""
    for part in value:
        is_json = part.get("json") is not None
        text = with_gap(text, _as_written(part["json"]) if is_json else text_of([part]), "\n")
    return text


def check_written_result(text: str) -> None:
    """Logs hold a result as a string, which may be a data URL, or parts written as JSON."""
    if found := _DATA_URL.match(text):
        raise _not_text(found[1])
    if text.lstrip().startswith(("[", "{")) and _SIGN_OF_BYTES.search(text):
        try:
            value = parse_json(text)
        except BadRow:
            return
        _check_no_bytes(value)


def _not_text(kind: str) -> BadRow:
    return BadRow(
        "not-text", f"a tool's result has a part that is not text: {quoted([kind])}", TEXT_ALONE
    )


def _as_written(value: Any) -> str:
    return json.dumps(as_json(value), ensure_ascii=False)


def _is_part(item: Any) -> bool:
    """Tells a content part from a tool's own data, which may have a `type` or a `text` too."""
    if not isinstance(item, dict):
        return False
    keys = {key for key, value in item.items() if value is not None}
    if keys == {"json"}:  # Bedrock's
        return True
    has_text = "text" in keys or ("type" in keys and not keys.isdisjoint(TEXT_KEYS))
    return (item.get("type") or "text") in TEXT_TYPES and has_text and keys <= _TEXT_PART_KEYS


def _medium(item: Json) -> str | None:
    """The kind of a part that is no text. A listing's {"type": "file", "size": 1} is no part."""
    keys = {key for key, value in item.items() if value is not None}
    kind = str(item.get("type"))
    if _MEDIA_TYPE.fullmatch(kind):
        is_vendors_own = kind.startswith(("input_", "computer_"))
        if is_vendors_own or kind in keys or keys & _PAYLOAD_KEYS:
            return kind
    for key in _BEDROCK_MEDIA:
        if keys == {key} and isinstance(item[key], dict) and "source" in item[key]:
            return key
    return next((key for key in _GEMINI_MEDIA if _mime_type(item.get(key))), None)


def _mime_type(value: Any) -> Any:
    if not isinstance(value, dict):
        return None
    return first_of(value, "mimeType", "mime_type", "media_type")


def _check_no_bytes(value: Any) -> None:
    """Reject encoded bytes at any depth, as where a result wraps the content of an MCP server."""
    waiting = [value]
    while waiting:
        value = waiting.pop()
        if isinstance(value, list):
            waiting += value
        elif isinstance(value, str) and (found := _DATA_URL.match(value)):
            raise _not_text(found[1])
        elif isinstance(value, dict):
            if kind := _encoded_medium(value):
                raise _not_text(kind)
            waiting += value.values()


def _encoded_medium(item: Json) -> str | None:
    kind = _mime_type(item)
    has_bytes = isinstance(first_of(item, "data", "blob", "base64"), str | bytes)
    if has_bytes and re.match(r"(?:image|audio|video)/|application/(?:pdf|octet)", str(kind)):
        return str(kind)
    source = item.get("source")
    if isinstance(source, dict) and isinstance(source.get("bytes"), str | bytes):
        return str(item.get("format") or "bytes")
    return None
