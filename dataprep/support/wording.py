"""Words, numbers and commands for messages, with the user's text made safe to print."""

import codecs
import os
import re
import shlex
from collections.abc import Iterable

# Terminal controls, bidirectional overrides, and surrogates (which no stream can encode).
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
PREVIEW_CHARS = 120
# Windows gives these for a file that is open or mapped, and for a folder that holds one.
_IN_USE_CODES = (5, 32, 1224)

_STAND_INS = {"×": "x", "–": "-", "…": "...", "≤": "<=", "┄": "-", "⟦": "[[", "⟧": "]]"}
_STAND_INS |= {"█": "#"} | dict.fromkeys("▏▎▍▌▋▊▉", "|")


def printable(text: str, keep: str = "") -> str:
    """Spell out the characters that a terminal would act on, except those in `keep`."""
    return _UNPRINTABLE.sub(lambda m: m[0] if m[0] in keep else ascii(m[0])[1:-1], text)


def printable_json(text: str) -> str:
    """JSON with the same meaning, in which no character acts on a terminal."""
    return _UNPRINTABLE.sub(lambda m: m[0] if m[0] == "\n" else f"\\u{ord(m[0]):04x}", text)


def preview(text: str | bytes, limit: int = PREVIEW_CHARS) -> str:
    """The start of a text, on one line."""
    start = text[: limit * 4]
    if isinstance(start, bytes):
        start = start.decode(errors="replace")
    line = printable(" ".join(start.split()))
    return line if len(line) <= limit else line[: limit - 1] + "…"


def quoted(names: Iterable[object], most: int = 12) -> str:
    """Names in quotes with commas between, for an error or a warning."""
    shown = [f'"{preview(str(name), 40)}"' for name in names]
    return ", ".join(shown[:most]) + (", …" if len(shown) > most else "")


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def first_line(error: BaseException) -> str:
    """A library's error as a clause for our own message."""
    lines = str(error).strip().splitlines()
    return preview(lines[0], 200).rstrip(".") if lines else type(error).__name__


def may_be_in_use(error: OSError) -> bool:
    return getattr(error, "winerror", None) in _IN_USE_CODES


def os_failure(error: OSError) -> str:
    """The file and the cause of a system error, as a clause for our own message."""
    clause = f"{f'{error.filename}: ' if error.filename else ''}{error.strerror or error}"
    if may_be_in_use(error):
        clause += " (a program may have it open, as one that has loaded the data does)"
    return clause


def percent(share: float) -> str:
    """A share as a percentage, which is never rounded to 0% or 100%."""
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < share < 1 else f"{share:.1%}"


def _stand_in(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    lacking = error.object[error.start : error.end]
    return "".join(_STAND_INS.get(char, "?") for char in lacking), error.end


# The `errors` for a stream in a legacy code page, as a pipe is on Windows.
WITH_STAND_INS = "dataprep.stand_ins"
codecs.register_error(WITH_STAND_INS, _stand_in)


def shell_word(word: str) -> str:
    """A word as it must be typed. On Windows that is in double quotes, as cmd knows no others."""
    if os.name != "nt":
        return shlex.quote(word) if printable(word) == word else _with_escapes(word)
    if re.fullmatch(r"[\w./\\:=+-]+", word):
        return word
    # Backslashes count double only before a quote.
    return '"' + re.sub(r'(\\+)(?="|\Z)', r"\1\1", word).replace('"', '""') + '"'


def _with_escapes(word: str) -> str:
    """A line end or a tab can't be printed as it is. The shell reads its code inside $'…'."""
    spelled = []
    for char in word:
        if char in "\\'":
            spelled.append("\\" + char)
        elif printable(char) == char:
            spelled.append(char)
        else:
            errors = "surrogateescape" if "\udc80" <= char <= "\udcff" else "replace"
            spelled += [f"\\x{byte:02x}" for byte in char.encode(errors=errors)]
    return "$'" + "".join(spelled) + "'"
