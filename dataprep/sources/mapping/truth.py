"""True and false, as JSON, Python, people and spreadsheets spell them."""

from typing import Any

# A spreadsheet saves TRUE and FALSE in the user's language: Russian, German, French and so on.
_TRUE_WORDS = (
    *("true", "истина", "істина", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"),
    "prawda",
)
FALSE_WORDS = frozenset(("false", "ложь", "хибність", "falsch", "faux", "falso", "onwaar", "fałsz"))
ZEROS = frozenset(("0", "0.0", "0.00", "0,0", "0,00"))
_ONES = ("1", "1.0", "1.00", "1,0", "1,00")
_YES = ("yes", "y", "t", "да", "ja", "oui", "sí", "sim", "예", "是")
_NO = ("no", "n", "f", "нет", "nein", "nee", "non", "não", "아니오", "아니요", "否")
_SPELLINGS = {
    **dict.fromkeys((*_TRUE_WORDS, *_ONES, *_YES), True),
    **dict.fromkeys((*FALSE_WORDS, *ZEROS, *_NO), False),
}


def spelling(value: Any) -> str:
    return str(value).strip().lower()


def truth(value: Any) -> bool | None:
    """None for a value that is neither true nor false."""
    return _SPELLINGS.get(spelling(value))
