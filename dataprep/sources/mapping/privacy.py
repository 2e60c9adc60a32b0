"""The keys by which data marks a message as an internal note, which the customer never saw."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from dataprep.core.wording import preview
from dataprep.sources.mapping.truth import spelling, truth

# Matched against a name's letters alone, so "is_private", "isPrivate" and "Private?" are one name.
# An export that flattens its records writes "comment.public".
_MARK = re.compile(
    r"(?:(?:note|comment|message|reply)s?)?(?:is)?(public|private|internal|visibility)"
    r"(?:note|comment|message|reply|only)?"
)
_NOTE_WORDS = ("private", "private note", "internal", "internal note")
# A cross or a tick in a spreadsheet, and Access's spelling of true.
_TICKS = ("x", "✓", "✔", "-1")
# A key of JSON, also inside a cell that spells JSON or Python. CSV doubles a cell's quotes.
_KEY = re.compile(r"""["']([\w .?-]{1,32})\\?["']{1,2}\s*:""")


@lru_cache(maxsize=2**14)
def _mark(name: str) -> str | None:
    """The word by which a key marks a note. Most keys have none."""
    found = _MARK.fullmatch(re.sub(r"[\W_]+", "", name).casefold())
    return found[1] if found else None


def _marks_a_note(mark: str, value: Any) -> bool:
    word = spelling(value)
    if mark == "visibility":  # chat apps call every chat "private" that its user hasn't shared
        return word in _NOTE_WORDS and word != "private"
    if mark == "public":
        return truth(value) is False or word in _NOTE_WORDS
    return truth(value) is True or word in (*_NOTE_WORDS, *_TICKS)


def private_columns(names: Sequence[str]) -> list[str]:
    """The names that can mark a note, such as "public", "is_private" and "isInternal"."""
    return [name for name in names if _mark(name)]


def is_private(record: Mapping[str, Any]) -> bool:
    """Whether `public` is false, or `private` or `internal` is true. A blank marks nothing."""
    for name, value in record.items():
        mark = _mark(str(name))
        if mark and not isinstance(value, list | dict) and _marks_a_note(mark, value):
            return True
    return False


def preview_without_notes(text: str) -> str:
    """The start of a record that can't be read, or nothing if a note may stand in the record."""
    return "" if private_columns(_KEY.findall(text)) else preview(text)
