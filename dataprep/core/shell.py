"""Text for the user's shell: words to paste into it, and stand-ins for signs that it can't show."""

import codecs
import os
import re
import shlex

from dataprep.core.wording import printable

_STAND_INS = {"×": "x", "–": "-", "…": "...", "≤": "<=", "┄": "-", "⟦": "[[", "⟧": "]]"}
_STAND_INS |= {"█": "#"} | dict.fromkeys("▏▎▍▌▋▊▉", "|")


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
