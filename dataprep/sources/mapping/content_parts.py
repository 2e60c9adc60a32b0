"""A message's content as a list of parts: text, reasoning, tool calls and their results."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from dataprep.core.aliases import Json
from dataprep.core.wording import quoted
from dataprep.sources.mapping.cells import BadRow, as_json, as_text, first_of
from dataprep.sources.mapping.weights import is_marked_untrained

_TEXT_KEYS = ("text", "value", "content")
_TEXT_TYPES = ("text", "input_text", "output_text", "summary_text", "reasoning_text", "refusal")
_MEDIA = ("image", "audio", "video", "file", "document", "inline_data", "inlineData", "input_")


@dataclass
class Content:
    """What a message's parts hold. Each of the `results` is a message of its own."""

    text: str = ""
    reasoning: str = ""
    calls: list[Any] = field(default_factory=list)
    results: list[Json] = field(default_factory=list)
    after_call: bool = False


def _add_text(content: Content, part: Json) -> None:
    text = first_of(part, *_TEXT_KEYS, "refusal")
    if text is None:
        raise BadRow("a part of its content has no text")
    if part.get("thought"):  # Gemini's reasoning
        content.reasoning += as_text(text)
    else:
        # Parts run on, as in a template, unless a call stood between them.
        content.text += "\n\n" * bool(content.text and content.after_call) + as_text(text)
        content.after_call = False


def _add_reasoning(content: Content, part: Json) -> None:
    text = text_of(first_of(part, "thinking", "reasoning", "reasoningText", *_TEXT_KEYS))
    content.reasoning += "\n\n" * bool(content.reasoning and text) + text


def _add_call(content: Content, part: Json) -> None:
    content.after_call = True
    is_inline = "name" in part or "function" in part
    content.calls.append(part if is_inline else first_of(part, "tool_call", *_TEXT_KEYS))


def _add_result(content: Content, part: Json) -> None:
    content.results.append(
        {
            "role": "tool",
            "content": first_of(part, "response", "output", "result", *_TEXT_KEYS),
            "name": part.get("name"),
            "tool_call_id": first_of(part, "tool_use_id", "toolUseId", "tool_call_id", "id"),
        }
    )


# By a part's `type`. Gemini and Bedrock have none, and hold the part under a key of that name.
_READERS: dict[str, Callable[[Content, Json], None]] = {
    **dict.fromkeys(_TEXT_TYPES, _add_text),
    **dict.fromkeys(("thinking", "reasoning", "reasoningContent"), _add_reasoning),
    **dict.fromkeys(
        ("tool_use", "tool_call", "toolUse", "functionCall", "function_call"), _add_call
    ),
    "redacted_thinking": lambda content, part: None,  # encrypted, so there is nothing to learn
    **dict.fromkeys(("tool_result", "tool_response", "toolResult"), _add_result),
    **dict.fromkeys(("functionResponse", "function_response"), _add_result),
}


def read_content(value: Any) -> Content:
    if isinstance(value, dict) and ("parts" in value or isinstance(value.get("text"), str)):
        value = value.get("parts", [value])
    if not isinstance(value, list) or not any(isinstance(part, dict) for part in value):
        return Content(as_text(value))
    content = Content()
    for given in value:
        part: Any = {"text": given} if isinstance(given, str) else given
        if not isinstance(part, dict):
            raise BadRow("a list stands where text should")
        if is_marked_untrained(part):
            raise BadRow("a part of a message is marked as not to be trained")
        kind = part.get("type") or next(
            (key for key in _READERS if part.get(key) is not None), None
        )
        if kind is None:
            raise BadRow(f"content has a part that is not text: {quoted(part, 1)}")
        if str(kind) not in _READERS:
            raise BadRow(f"content has a part that is not text: {quoted([kind])}")
        is_nested = not part.get("type") and isinstance(part[kind], dict)
        _READERS[kind](content, part[kind] if is_nested else part)
    return content


def text_of(value: Any) -> str:
    """A value that may hold only text."""
    if isinstance(value, str):
        return value
    content = read_content(value)
    if content.reasoning or content.calls or content.results:
        raise BadRow("reasoning or a tool call stands where text should")
    return content.text


def result_text(value: Any) -> Any:
    """A tool's result. A list or an object is its JSON, unless it is a list of content parts."""
    if not isinstance(value, dict | list):
        return value
    parts = value if isinstance(value, list) and all(isinstance(p, dict) for p in value) else []
    if len(parts) == 1 and parts[0].keys() == {"json"}:  # Bedrock's
        value = parts[0]["json"]
    elif parts and all(map(_is_part, parts)):
        return text_of(parts)
    return json.dumps(as_json(value), ensure_ascii=False)


def _is_part(item: Json) -> bool:
    """Tells a content part from a tool's own data, which may have a `type` or a `text` too."""
    keys = {key for key, value in item.items() if value is not None}
    kind = str(item.get("type") or "text")
    if kind.startswith(_MEDIA) and kind not in _TEXT_TYPES:
        return bool(keys & {"source", "data", kind})
    known = {"type", "annotations", "cache_control", "citations", *_TEXT_KEYS}
    has_text = "text" in keys or ("type" in keys and bool(keys.intersection(_TEXT_KEYS)))
    return kind in _TEXT_TYPES and has_text and keys <= known
