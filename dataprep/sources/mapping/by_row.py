"""Turn one record into a conversation, or say why it isn't one."""

import ast
import datetime
import json
import math
import re
import warnings
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from dataprep.core.aliases import Json
from dataprep.core.conversation import TEXT_ROLE, Conversation, Message
from dataprep.core.wording import quoted
from dataprep.options import ROLES, ReadOptions
from dataprep.sources.mapping.columns import Columns

MAX_NESTING = 100
TOO_DEEP = f"nested more than {MAX_NESTING} levels deep"
# Where a message may name its role, and hold its text. The first that isn't null counts.
SPEAKER_KEYS = ("role", "from", "speaker")
CONTENT_KEYS = ("content", "value", "text")
_TOOL_CALL = "function_call"
_ROLE_NAMES = {
    **{role: role for role in ROLES},
    **dict.fromkeys(("human", "prompter", "customer", "client", "клиент", "고객"), "user"),
    **dict.fromkeys(("gpt", "chatgpt", "bot", "model", "ai"), "assistant"),
    **dict.fromkeys(("observation", "function", "function_response", "ipython"), "tool"),
    **dict.fromkeys((_TOOL_CALL, "tool_call"), _TOOL_CALL),
    "developer": "system",
}
_SURROGATE = re.compile("[\ud800-\udfff]")


class BadRow(Exception):
    """The reason why a record is rejected."""


class _SpelledFloat(float):
    """A JSON number that remembers its spelling: 1.50 stays 1.50 in a cell."""

    def __init__(self, spelling: str) -> None:
        self.spelling = spelling


# Not strict, since a raw tab in a string can mean only one thing.
_DECODER = json.JSONDecoder(parse_float=_SpelledFloat, strict=False)


def parse_json(text: str) -> Any:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise BadRow(f"invalid JSON ({error.msg.removesuffix(' at').lower()})") from None
    except ValueError:
        raise BadRow("invalid JSON (a number is too long)") from None
    except RecursionError:
        raise BadRow(TOO_DEEP) from None


class MessageReader:
    """Defines what a record means. Reading by column must give the same messages."""

    def __init__(self, options: ReadOptions) -> None:
        self.roles = _ROLE_NAMES | options.role_names
        self._options = options

    def conversation(self, record: Mapping[str, Any], columns: Columns) -> Conversation:
        def cell(name: str | None) -> Any:
            return None if name is None else record.get(name)

        if columns.text:
            return Conversation([self._required(TEXT_ROLE, cell(columns.text), "text")])
        if columns.messages:
            messages = self._messages(cell(columns.messages))
        elif _is_dialog(cell(columns.prompt)) or _is_dialog(cell(columns.answer)):
            sides = {"user": cell(columns.prompt), "assistant": cell(columns.answer)}
            lists = (v if _is_dialog(v) else [{"role": r, "content": v}] for r, v in sides.items())
            messages = self._messages([item for items in lists for item in items])
        else:
            parts = (self.text(cell(columns.prompt)), self.text(cell(columns.input)))
            messages = [
                *self._history(cell(columns.history)),
                self._required("user", "\n\n".join(filter(str.strip, parts)), "prompt"),
                self._required("assistant", cell(columns.answer), "answer"),
            ]
        system = self.text(cell(columns.system)) or self.text(self._options.system)
        if system.strip() and messages[0]["role"] not in ("system", TEXT_ROLE):
            messages.insert(0, {"role": "system", "content": system})
        return Conversation(messages, _tools(cell(columns.tools)))

    def text(self, value: Any) -> str:
        """A cell as a message's text: with LF line ends, and stripped unless told otherwise."""
        text = _as_text(value)
        if _SURROGATE.search(text):
            raise BadRow("invalid text: a byte that the encoding lacks, or half a surrogate pair")
        text = text.replace("\r\n", "\n").replace("\r", "\n")
        return text if self._options.keep_whitespace else text.strip()

    def _required(self, role: str, value: Any, what: str) -> Message:
        """A message that may not be empty. `what` names it in the rejection."""
        text = self.text(value)
        if not text.strip():
            raise BadRow(f"empty {what}")
        return {"role": role, "content": text}

    def _history(self, value: Any) -> list[Message]:
        pairs = _parse_nested(value, "history") or []
        if not isinstance(pairs, list) or not all(type(p) is list and len(p) == 2 for p in pairs):
            raise BadRow("history is not a list of [prompt, answer] pairs")
        roles = ("user", "assistant")
        turns = (zip(roles, pair, strict=True) for pair in pairs)
        return [self._required(*turn, "turn in history") for pair in turns for turn in pair]

    def _messages(self, value: Any) -> list[Message]:
        items = _parse_nested(value, "messages")
        if not items:
            raise BadRow("no messages")
        if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
            raise BadRow("messages are not a list of objects")
        if len(items) == 1 and items[0].get("role") == TEXT_ROLE:
            return [self._required(TEXT_ROLE, items[0].get("content"), "text")]
        messages = [message for item in items if (message := self._message(item))]
        roles = {message["role"] for message in messages}
        if "assistant" not in roles:
            raise BadRow("no assistant message")
        if "user" not in roles:
            raise BadRow("no user message")
        return messages

    def _message(self, item: Json) -> Message | None:
        speaker = _first(item, *SPEAKER_KEYS)
        role = self.roles.get(str(speaker).strip().casefold())
        if speaker is None:
            raise BadRow("a message has no role")
        if role is None:
            raise BadRow(f"unknown role {quoted([speaker])}: map it with --role NAME=ROLE")
        content = _first(item, *CONTENT_KEYS)
        calls = _first(item, "tool_calls", "function_call")
        if role == _TOOL_CALL:
            role, calls, content = "assistant", content, ""
        if role == "tool" and isinstance(content, dict | list) and not _is_text_parts(content):
            content = json.dumps(_as_json(content), ensure_ascii=False)
        message: Message = {"role": role, "content": self.text(content)}
        if role == "assistant":
            if item.get("weight") == 0:
                raise BadRow("an answer has weight 0: remove that key, and use --train-on last")
            if calls := _parse_nested(calls, "tool call"):
                message["tool_calls"] = [_tool_call(call) for call in _as_list(calls)]
            if reasoning := self.text(_first(item, "reasoning_content", "thinking", "reasoning")):
                message["reasoning_content"] = reasoning
        if role == "tool":
            message |= {k: self.text(item[k]) for k in ("name", "tool_call_id") if item.get(k)}
        elif not message["content"].strip() and "tool_calls" not in message:
            if role == "system":
                return None
            raise BadRow(f"empty {role} message")
        return message


def _first(item: Mapping[str, Any], *keys: str) -> Any:
    return next((item[key] for key in keys if item.get(key) is not None), None)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _is_dialog(value: Any) -> bool:
    first = value[0] if isinstance(value, list) and value else None
    return isinstance(first, dict) and ("role" in first or "from" in first)


def _is_text_parts(value: Any) -> bool:
    return isinstance(value, list) and all(
        isinstance(part, dict) and isinstance(part.get("text"), str) for part in value
    )


def _as_text(value: Any) -> str:
    match value:
        case str():
            return value
        case None:
            return ""
        case bool():
            return json.dumps(value)
        case _SpelledFloat():
            return value.spelling
        case float():
            return repr(value) if math.isfinite(value) else ""
        case int() | Decimal() | datetime.date() | datetime.time() | datetime.timedelta():
            return str(value)
        case bytes():
            return value.decode(errors="surrogateescape")
        case list() if _is_text_parts(value):
            return "".join(part["text"] for part in value)
        case [str() as only]:
            return only
        case list() if all(isinstance(part, dict) and "type" in part for part in value):
            raise BadRow("content has a part that is not text")
    raise BadRow(f"{'a list' if isinstance(value, list) else 'an object'} stands where text should")


def _parse_nested(value: Any, what: str) -> Any:
    """A list or an object. A table's cell holds one as JSON text, or from pandas as a repr."""
    if isinstance(value, float) and math.isnan(value):
        return None
    if not isinstance(value, str):
        return value
    if not value.strip():
        return None
    try:
        return parse_json(value)
    except BadRow as error:
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.literal_eval(value.strip())
        except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            raise BadRow(f"{what}: {error}") from None


def _as_json(value: Any, depth: int = 0) -> Any:
    """A copy made of JSON's own types."""
    if depth > MAX_NESTING:
        raise BadRow(TOO_DEEP)
    if isinstance(value, dict):
        return {_as_json(str(key)): _as_json(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(item, depth + 1) for item in value]
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float):
        return float(value)
    text = _as_text(value)
    if _SURROGATE.search(text):
        raise BadRow("invalid text in a tool or a tool call")
    return text


def _tool_call(call: Any) -> Json:
    """A call as transformers expects it: arguments are an object, not a string of JSON."""
    function = call.get("function") or call if isinstance(call, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise BadRow("a tool call has no name")
    arguments = _parse_nested(_first(function, "arguments", "parameters"), "tool arguments") or {}
    named = {"id": call["id"]} if call.get("id") else {}
    body = {"name": function["name"], "arguments": arguments}
    return dict(_as_json({**named, "type": "function", "function": body}))


def _tools(value: Any) -> list[Json] | None:
    tools = _as_list(_as_json(_parse_nested(value, "tools (see --tools-column)")) or [])
    if not all(isinstance(tool, dict) for tool in tools):
        raise BadRow("tools are not a list of objects")
    wrapped = [t if "function" in t else {"type": "function", "function": t} for t in tools]
    return wrapped or None
