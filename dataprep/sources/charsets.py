"""Tell a file's text encoding from its bytes."""

import codecs
import re
from typing import IO

from dataprep.errors import DataprepError

_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
_BLOCK_BYTES = 2**16
_EVIDENCE_BYTES = 2**15
_NON_ASCII_WORD = re.compile(rb"[A-Za-z]?[\x80-\xff][\x80-\xffA-Za-z]*")
_NON_ASCII = re.compile(r"[^\x00-\x7f]")
_PUNCTUATION = set("\xa0«»„“”‘’‚–—…•·€£¥§©®™°±№×÷¿¡²³½¼¾µºª´")
_WESTERN = set("àáâãäåæçèéêëìíîïñòóôõöøùúûüßœšžÀÁÂÄÅÆÇÈÉÊËÍÎÑÓÔÖØÚÜŒŠŽ") | _PUNCTUATION
_CYRILLIC_WORD = re.compile("[А-яЁёІіЇїЄєҐґЎў]+")
# The ten commonest letters make up about two thirds of Russian text.
_COMMON_CYRILLIC = set("оеаинтсрвл")


def detect_encoding(stream: IO[bytes]) -> str:
    """Read on until there is enough non-ASCII text to judge by, however late it comes."""
    block = stream.read(_BLOCK_BYTES)
    if wide := _by_bom_or_utf16(block):
        return wide
    words: list[bytes] = []
    size = 0
    while block and size < _EVIDENCE_BYTES:
        if not block.isascii():
            found = _NON_ASCII_WORD.findall(block)
            words += found
            size += sum(map(len, found))
        block = stream.read(_BLOCK_BYTES)
    evidence = b" ".join(words)
    as_utf8 = _NON_ASCII.findall(evidence.decode(errors="replace"))
    damaged = as_utf8.count("\ufffd") - evidence.count("\ufffd".encode())
    scores = {
        "cp949": _korean(evidence),
        "cp1251": _russian(evidence),
        "cp1252": _western(evidence),
    }
    best = max(scores, key=scores.__getitem__)
    # Korean bytes form valid UTF-8 by chance about a third of the time.
    valid = len(as_utf8) - damaged
    if not damaged or valid >= damaged * (3 if best == "cp949" and scores[best] == 1 else 1):
        return "utf-8"
    if scores[best] >= 0.85:
        return best
    if len(words) <= 3:
        return "utf-8"  # ASCII with a few bad bytes, whose rows are then rejected
    raise DataprepError(
        "the text is not UTF-8, UTF-16, cp1251, cp949 or cp1252, or the file is not "
        "text. Name its encoding with --encoding, or save it as UTF-8."
    )


def _by_bom_or_utf16(head: bytes) -> str | None:
    for mark, encoding in _BOMS:
        if head.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows in the zero bytes of its spaces, digits and line ends.
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) > max(len(head) // 50, 2 * min(even, odd), 3):
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _korean(evidence: bytes) -> float:
    """The share of characters that are everyday Hangul, or among its symbols and alphabets."""
    chars = _NON_ASCII.findall(evidence.decode("cp949", "replace"))
    codes = [char.encode("cp949", "replace") for char in chars]
    common = sum(
        len(code) == 2 and code[1] >= 0xA1 and (0xB0 <= code[0] <= 0xC8 or 0xA1 <= code[0] <= 0xAC)
        for code in codes
    )
    return common / max(len(chars), 1)


def _russian(evidence: bytes) -> float:
    """The share of characters in words that are wholly Cyrillic and sanely capitalized."""
    text = evidence.decode("cp1251", "replace")
    words = [
        word
        for word in re.findall(r"[^\W\d_]+", text)
        if _CYRILLIC_WORD.fullmatch(word) and (word.islower() or word.istitle() or word.isupper())
    ]
    letters = "".join(words).lower()
    common = sum(letter in _COMMON_CYRILLIC for letter in letters)
    if all(len(word) < 2 for word in words) and "№" not in text:
        return 0.0  # a lone letter is as likely a French "à"
    if len(letters) > 80 and common < 0.42 * len(letters):
        return 0.0  # some other alphabet, or KOI8-R
    chars = _NON_ASCII.findall(text)
    return (len(letters) + sum(char in _PUNCTUATION for char in chars)) / max(len(chars), 1)


def _western(evidence: bytes) -> float:
    """The share of characters that are Western accents or punctuation, in runs of at most 3."""
    text = evidence.decode("cp1252", "replace")
    runs = re.findall(r"[^\x00-\x7f]+", text)
    likely = sum(
        char in _WESTERN for run in runs if sum(map(str.isalpha, run)) <= 3 for char in run
    )
    return likely / max(sum(map(len, runs)), 1)
