"""Lists and objects that a table's cell holds as text, where the cell could also be plain text."""

import re
from contextlib import suppress
from typing import Any

from dataprep.core.reasons import BadRow
from dataprep.sources.mapping.cells import as_list, first_of, parse_nested
from dataprep.sources.mapping.dialects import CONTENT_KEYS, ROLE_NAMES, SPEAKER_KEYS

# The start of a cell that spells messages. RE2 reads this pattern too.
WRITTEN = r"""^\s*\[?\s*\{\s*["'](role|content|from|value|name|messages|parts|type|text)["']\s*:"""


def parsed(value: Any) -> Any:
    """The messages or content parts that a cell spells as text. Any other cell is unchanged."""
    if not isinstance(value, str) or not re.match(WRITTEN, value):
        return value
    with suppress(BadRow):
        held = parse_nested(value, "messages")
        items = as_list(held.get("messages", held) if isinstance(held, dict) else held)
        if items and all(map(_is_message, items)):
            return held
        # An answer may well be JSON that looks like parts, but not Python's spelling of them.
        is_repr = re.match(r"\W*?'", value) and not re.match(r'\W*?"', value)
        if is_repr and all(map(_is_part, items)):
            return held
    return value


def _is_message(item: Any) -> bool:
    if not isinstance(item, dict):
        return False
    has_role = str(first_of(item, *SPEAKER_KEYS)).casefold() in ROLE_NAMES
    return has_role and first_of(item, *CONTENT_KEYS, "parts", "tool_calls") is not None


def _is_part(item: Any) -> bool:
    keys = item.keys() - {"cache_control"} if isinstance(item, dict) else set()
    if keys == {"type", "text"}:
        return bool(item["type"] == "text")
    return keys in ({"text"}, {"parts"}, {"cachePoint"}, {"guardContent"})
