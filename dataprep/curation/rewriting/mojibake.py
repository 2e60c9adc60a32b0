"""Mend UTF-8 that was once decoded in a legacy code page."""

import unicodedata

import ftfy
from ftfy.chardata import CHARMAP_ENCODINGS


def _misread_character(encoding: str) -> str:
    def spelled(low: int, high: int) -> str:
        chars = bytes(range(low, high + 1)).decode(encoding, "ignore")
        return "[" + "".join(rf"\x{{{ord(char):X}}}" for char in chars) + "]"

    tail = spelled(0x80, 0xBF)
    return f"{spelled(0xC2, 0xDF)}{tail}|{spelled(0xE0, 0xF4)}{tail}{{2}}"


# What a text must hold for anything to change, in RE2's syntax. The last are a misread character
# whose second byte has since become a space or been lost, and an accent apart from its letter.
SIGN = "|".join([*map(_misread_character, CHARMAP_ENCODINGS), r"[ÃÂ] |â€|[\x{300}-\x{36F}]"])


def mended(text: str) -> tuple[str, str]:
    """`ftfy.fix_text` would also change quotation marks and ligatures in clean text."""
    if text.isascii():
        return text, ""
    # Mojibake that was since saved in NFD shows only once its accents are composed again.
    for form in dict.fromkeys([text, unicodedata.normalize("NFC", text)]):
        if (fixed := ftfy.fix_encoding(form)) != form:
            return fixed, ""
    return text, ""
