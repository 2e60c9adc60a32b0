"""Mend UTF-8 that was once decoded in a legacy code page."""

import re
import unicodedata

import ftfy
from ftfy.chardata import CHARMAP_ENCODINGS


def _misread_character(encoding: str) -> str:
    def spelled(low: int, high: int) -> str:
        chars = bytes(range(low, high + 1)).decode(encoding, "ignore")
        return "[" + "".join(rf"\x{{{ord(char):X}}}" for char in chars) + "]"

    tail = spelled(0x80, 0xBF)
    return f"{spelled(0xC2, 0xDF)}{tail}|{spelled(0xE0, 0xF4)}{tail}{{2}}"


# An RE2 pattern that matches every text that this cleaner changes. The last alternatives match a
# misread character that has lost its second byte, and an accent apart from its letter.
SIGN = "|".join([*map(_misread_character, CHARMAP_ENCODINGS), r"[ÃÂ] |â€|[\x{300}-\x{36F}]"])

_QUOTATION = re.compile("|".join(rf"(?<!\w){a}[^{a}{b}]+{b}" for a, b in ("“”", "‘’", "«»", "„“")))


def mended(text: str) -> tuple[str, str]:
    """`ftfy.fix_text` would also change quotation marks and ligatures in clean text."""
    if text.isascii():
        return text, ""
    # Mojibake that was since saved in NFD shows whole only once its accents are composed again.
    forms = dict.fromkeys([text, unicodedata.normalize("NFC", text)])
    changed = [fixed for form in forms if (fixed := _fixed(form)) != form]
    return min(changed, key=len, default=text), ""


def _fixed(text: str) -> str:
    """ftfy undoes one wrong decoding after another, and may go one too far: in “AMANHÃ”, the last
    letter and the quotation mark only happen to spell a misread Ô."""
    fixed, plan = ftfy.fix_encoding_and_explain(text)
    steps = list(plan or ())
    for done in (index for index, step in enumerate(steps) if step[0] in ("encode", "apply")):
        so_far = ftfy.apply_plan(text, steps[:done])  # type: ignore[arg-type]
        unquoted = _QUOTATION.sub(lambda match: f"{match[0][:-1]}'", so_far)
        if unquoted != so_far and ftfy.fix_encoding(unquoted) == unquoted:
            return str(so_far)
    return fixed
