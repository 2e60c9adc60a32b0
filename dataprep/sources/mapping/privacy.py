"""The keys by which data marks a message as an internal note, which the customer never saw."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

# Matched against a name's letters alone, so "is_private", "isPrivate" and "Private?" are one name.
_MARK = re.compile(r"(?:is)?(public|private|internal)(?:note|comment|message|reply|only)?")
# Spreadsheets write truth in the user's language: Russian, German, French, Spanish and so on.
_TRUE = (
    *("true", "t", "yes", "y", "1", "1.0", "истина", "да", "wahr", "vrai", "verdadero"),
    *("verdadeiro", "vero", "waar", "prawda", "ja", "oui", "sí", "sim"),
)
_FALSE = (
    *("false", "f", "no", "n", "0", "0.0", "ложь", "нет", "falsch", "faux", "falso"),
    *("onwaar", "fałsz", "nein", "nee", "non", "não"),
)


@lru_cache(maxsize=2**14)
def _private_values(name: str) -> tuple[str, ...]:
    """The values that mark a note under this key. Most keys have none."""
    mark = _MARK.fullmatch(re.sub(r"[\W_]+", "", name).casefold())
    if mark is None:
        return ()
    return _FALSE if mark[1] == "public" else _TRUE


def private_columns(names: Sequence[str]) -> list[str]:
    """The names that can mark a note, such as "public", "is_private" and "isInternal"."""
    return [name for name in names if _private_values(name)]


def is_private(record: Mapping[str, Any]) -> bool:
    """Whether `public` is false, or `private` or `internal` is true. A blank marks nothing."""
    for name, value in record.items():
        marks = _private_values(str(name))
        if marks and not isinstance(value, list | dict) and str(value).strip().casefold() in marks:
            return True
    return False
