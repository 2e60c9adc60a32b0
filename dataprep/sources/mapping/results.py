"""A tool's result as text. A result that holds an image, a sound or a file is rejected."""

import json
import re
from typing import Any

from dataprep.core.aliases import Json
from dataprep.core.wording import quoted
from dataprep.sources.mapping.cells import BadRow, as_json, as_list, first_of, parse_json
from dataprep.sources.mapping.content_parts import TEXT_KEYS, TEXT_TYPES, text_of, with_gap

_MEDIA_TYPE = re.compile(
    r"(?:input_|output_)?(?:image|audio|video|file|document)(?:_url|_file)?|computer_screenshot"
)
# Where a part of such a type has its bytes, or says where they are.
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
# JSON in a string is parsed only if it has one of these.
_SIGN_OF_BYTES = re.compile(r'base64|imeType"|ime_type"|"bytes"')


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
    return BadRow(f"a tool's result has a part that is not text: {quoted([kind])}")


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
