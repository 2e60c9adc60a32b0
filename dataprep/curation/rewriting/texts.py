"""Reach every text of a message: its content, its reasoning, and the strings inside its JSON."""

import json
import re
from collections.abc import Callable
from typing import Any

from dataprep.core.conversation import SpelledArguments

# Takes a text, and the JSON key that it stands under or "".
Rewrite = Callable[[str, str], str]
# A fenced block, which may be unclosed, or a span in backticks.
CODE = re.compile(r"^[ \t]*(```|~~~).*?(?:^[ \t]*\1|\Z)|(`+)[^`\n]+\2", re.M | re.S)
_JSON_TOKEN = re.compile(r'("(?:[^"\\]|\\.)*+")(\s*:)?|-?\d[\d.eE+-]*')


def rewritten(value: Any, rewrite: Rewrite, key: str = "") -> Any:
    """A copy of a JSON value, of the same types."""
    if isinstance(value, str):
        return _in_json(value, rewrite) if _is_json(value) else rewrite(value, key)
    if isinstance(value, list):
        return type(value)(rewritten(item, rewrite, key) for item in value)
    if isinstance(value, dict):
        copy = type(value)((rewrite(k, ""), rewritten(v, rewrite, k)) for k, v in value.items())
        if isinstance(copy, SpelledArguments) and isinstance(value, SpelledArguments):
            copy.spelling = _in_json(value.spelling, rewrite)
        return copy
    if type(value) is int and (text := rewrite(str(value), key)) != str(value):
        return text
    return value


def _is_json(text: str) -> bool:
    try:
        return text.lstrip().startswith(("{", "[")) and bool(json.loads(text, strict=False))
    except (ValueError, RecursionError):
        return False


def _in_json(text: str, rewrite: Rewrite) -> str:
    """Only the strings and numbers that change are spelled anew, so it stays the same JSON."""
    key = ""

    def respelled(token: re.Match[str]) -> str:
        nonlocal key
        try:
            old = json.loads(token[1] or token[0], strict=False)
        except ValueError:  # arguments in Python's syntax
            return rewrite(token[0], key)
        new = rewritten(old, rewrite, "" if token[2] else key)
        key = old if token[2] else key
        if new == old:
            return token[0]
        is_ascii = token[0].isascii() and not str(old).isascii()
        return json.dumps(new, ensure_ascii=is_ascii) + (token[2] or "")

    return _JSON_TOKEN.sub(respelled, text)
