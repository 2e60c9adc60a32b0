"""Tell a file's text encoding from its bytes."""

import codecs
from typing import IO, NamedTuple

from dataprep.errors import DataprepError

_BLOCK_BYTES = 2**16
_EVIDENCE_BYTES = 2**15
_BEYOND_ASCII = bytes(range(0x80, 0x100))
# A few accents or curly quotes fit many code pages alike, and cp1252 is by far the commonest.
_CP1252_BONUS = 0.015
# chardet scores two words above the first of these, and a sentence or two above the second.
_PLAUSIBLE, _SURE = 0.015, 0.1
_AMPLE_BYTES = 100
# A guess is in doubt if one that gives other text has this share of its score.
_CLOSE = 0.9
# The 32-bit marks come first, since one of them starts with a 16-bit mark.
_BY_MARK = {
    (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE): "utf-32",
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "utf-16",
    (codecs.BOM_UTF8,): "utf-8",
}


class Charset(NamedTuple):
    encoding: str
    # If the encoding is a close guess, some words as it reads them.
    doubtful_words: list[str] | None = None


def detect_encoding(stream: IO[bytes]) -> Charset:
    head = stream.read(_BLOCK_BYTES)
    # chardet rules an encoding out at one bad byte, which should cost only its row.
    for encoding in (name for marks, name in _BY_MARK.items() if head.startswith(marks)):
        return Charset(encoding)
    may_be_utf16 = head.count(0) > len(head) // 50
    sample = head if may_be_utf16 else _lines_beyond_ascii(head, stream)
    if not may_be_utf16 and _is_mostly_utf8(sample):
        return Charset("utf-8")
    import chardet

    guesses = chardet.detect_all(sample, True, prefer_superset=True, compat_names=False)
    scores = {guess["encoding"]: guess["confidence"] for guess in reversed(guesses)}
    best = max(reversed(scores), key=lambda name: scores[name] + _CP1252_BONUS * (name == "cp1252"))
    if best is None and _is_mostly_utf8(sample):  # text with stray zero bytes
        return Charset("utf-8")
    is_ample = len(sample) - len(sample.translate(None, _BEYOND_ASCII)) > _AMPLE_BYTES
    if best is None or (is_ample and scores[best] < _PLAUSIBLE):
        raise DataprepError(
            "the file is not text, or its encoding can't be told. Name that with --encoding, or "
            "save it as UTF-8."
        )
    text = sample.decode(best, "replace")
    rivals = [name for name, score in scores.items() if name and score >= _CLOSE * scores[best]]
    alike = [name for name in rivals if sample.decode(name, "replace") == text]
    is_sure = scores[best] >= _SURE and alike == rivals
    # Later text may have curly quotes, which Windows's code pages have and their ISO twins lack.
    best = best if best.startswith("cp") else next((n for n in alike if n[:5] == "cp125"), best)
    words = [word for word in text.split() if not word.isascii()]
    return Charset(codecs.lookup(best).name, None if is_sure else words[:3])


def _lines_beyond_ascii(block: bytes, stream: IO[bytes]) -> bytes:
    """Read on until there is enough such text to judge by, however late it comes."""
    evidence = b""
    while block and len(evidence) < _EVIDENCE_BYTES:
        following = stream.read(_BLOCK_BYTES)
        if not block.isascii():
            rest = following.lstrip(_BEYOND_ASCII)  # so that no character is cut in two
            block, following = (
                block + following.removesuffix(rest),
                rest or stream.read(_BLOCK_BYTES),
            )
            evidence += b"".join(line for line in block.splitlines(True) if not line.isascii())
        block = following
    return evidence


def _is_mostly_utf8(text: bytes) -> bool:
    """Korean and Chinese code pages form valid UTF-8 by chance about a third of the time."""
    decoded = text.decode(errors="surrogateescape")
    bad_bytes = len(text) - len(decoded.encode(errors="ignore"))
    good_bytes = len(text) - len(text.translate(None, _BEYOND_ASCII)) - bad_bytes
    return good_bytes >= 3 * bad_bytes
