"""A message's content as a list of parts: text, reasoning, tool calls and their results."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from dataprep.core.reasons import BadRow
from dataprep.sources.mapping import definitions
from dataprep.sources.mapping.cells import TEXT_ALONE, as_text, first_of
from dataprep.sources.mapping.weights import is_marked_untrained
from dataprep.support.aliases import Json
from dataprep.support.wording import quoted

TEXT_KEYS = ("text", "value", "content")
TEXT_TYPES = ("text", "input_text", "output_text", "summary_text", "reasoning_text", "refusal")
_PARAGRAPH = "\n\n"


@dataclass
class Content:
    """What a message's parts hold. Each of the `results` is a message of its own."""

    text: str = ""
    reasoning: str = ""
    calls: list[Any] = field(default_factory=list)
    results: list[Json] = field(default_factory=list)
    after_call: bool = False
    # Parts of a prompt or an answer run on, as in a template: a citation may split a sentence.
    # Each block of a system prompt or of a summary of reasoning is a paragraph.
    has_blocks: bool = False


def with_gap(earlier: str, later: str, gap: str = _PARAGRAPH) -> str:
    """Two blocks as one text. Blocks that bring their own white space get no more."""
    is_glued = earlier[-1:].strip() and later[:1].strip()
    return earlier + gap + later if is_glued else earlier + later


def _add_text(content: Content, part: Json) -> None:
    given = first_of(part, *TEXT_KEYS, "refusal")
    if given is None:
        raise BadRow("empty-part", "a part of its content has no text")
    text = as_text(given)
    if part.get("thought"):  # Gemini's reasoning
        content.reasoning = with_gap(content.reasoning, text)
        return
    if content.text and content.after_call:
        content.text += _PARAGRAPH + text
    elif content.has_blocks:
        content.text = with_gap(content.text, text)
    else:
        content.text += text
    content.after_call = False


def _add_guarded(content: Content, part: Json) -> None:
    """Bedrock's wrapping for a text or an image that a guardrail is to check."""
    if not isinstance(part.get("text"), dict):
        raise _not_text(_first_key(part))
    _add_text(content, part["text"])


def _add_cited(content: Content, part: Json) -> None:
    """Bedrock's wrapping for a piece of an answer that has sources."""
    _add_text(content, {"text": text_of(part.get("content"))})


def _add_reasoning(content: Content, part: Json) -> None:
    given = first_of(part, "thinking", "reasoning", "reasoningText", *TEXT_KEYS)
    text = text_of(given or part.get("summary"), has_blocks=True)
    if content.reasoning and text:
        content.reasoning += _PARAGRAPH
    content.reasoning += text


def _add_call(content: Content, part: Json) -> None:
    if part.get("type") == "server_tool_use" or part.get("tool_type"):  # Bedrock's, and Gemini's
        raise definitions.built_in_refusal(str(first_of(part, "name", "tool_type")))
    content.after_call = True
    is_inline = "name" in part or "function" in part
    content.calls.append(part if is_inline else first_of(part, "tool_call", *TEXT_KEYS))


def _add_nothing(content: Content, part: Json) -> None:
    """For what is encrypted, and for marks that only a vendor's API reads."""


def _add_result(content: Content, part: Json) -> None:
    if part.get("parts"):  # Gemini's place for the images and files of a result
        raise BadRow(
            "not-text", 'a tool\'s result has a part that is not text: "parts"', TEXT_ALONE
        )
    content.results.append(
        {
            "role": "tool",
            "content": first_of(part, "response", "output", "result", *TEXT_KEYS),
            "name": part.get("name"),
            "tool_call_id": first_of(part, "tool_use_id", "toolUseId", "tool_call_id", "id"),
        }
    )


# By a part's `type`. Gemini and Bedrock have none, and hold the part under a key of that name.
_READERS: dict[str, Callable[[Content, Json], None]] = {
    **dict.fromkeys(TEXT_TYPES, _add_text),
    **dict.fromkeys(("thinking", "reasoning", "reasoningContent"), _add_reasoning),
    **dict.fromkeys(
        ("tool_use", "tool_call", "toolUse", "functionCall", "function_call"), _add_call
    ),
    "custom_tool_call": _add_call,
    **dict.fromkeys(("tool_result", "tool_response", "toolResult"), _add_result),
    **dict.fromkeys(("functionResponse", "function_response"), _add_result),
    "guardContent": _add_guarded,
    "citationsContent": _add_cited,
    **dict.fromkeys(("redacted_thinking", "fallback", "cachePoint"), _add_nothing),
}


def read_content(value: Any, has_blocks: bool = False) -> Content:
    if isinstance(value, dict) and ("parts" in value or isinstance(value.get("text"), str)):
        value = value.get("parts", [value])
    if not isinstance(value, list) or not any(isinstance(part, dict) for part in value):
        return Content(as_text(value))
    content = Content(has_blocks=has_blocks)
    for given in value:
        part: Any = {"text": given} if isinstance(given, str) else given
        if not isinstance(part, dict):
            raise BadRow("wrong-type", "a list stands where text should")
        if is_marked_untrained(part):
            raise BadRow("partial-weight", "a part of a message is marked as not to be trained")
        kind = part.get("type") or next(
            (key for key in _READERS if part.get(key) is not None), None
        )
        if kind is None and _is_only_a_signature(part):
            continue
        if kind is None or str(kind) not in _READERS:
            raise _not_text(str(kind or _first_key(part)))
        is_nested = not part.get("type") and isinstance(part[kind], dict)
        _READERS[kind](content, part[kind] if is_nested else part)
    return content


def text_of(value: Any, has_blocks: bool = False) -> str:
    """A value that may hold only text."""
    if isinstance(value, str):
        return value
    content = read_content(value, has_blocks)
    if content.reasoning or content.calls or content.results:
        raise BadRow("wrong-type", "reasoning or a tool call stands where text should")
    return content.text


def _is_only_a_signature(part: Json) -> bool:
    """Gemini may give its encrypted reasoning a part of its own."""
    keys = {key for key, value in part.items() if value is not None} - {"thought"}
    return keys in ({"thoughtSignature"}, {"thought_signature"})


def _first_key(part: Json) -> str:
    return next((key for key, value in part.items() if value is not None), "")


def _not_text(kind: str) -> BadRow:
    if definitions.is_built_in_use(kind):
        return definitions.built_in_refusal(kind)
    return BadRow("not-text", f"content has a part that is not text: {quoted([kind])}", TEXT_ALONE)
