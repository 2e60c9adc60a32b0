"""Tell a file's text encoding from its bytes."""

import codecs
import json
from typing import IO

from dataprep.errors import DataprepError

_BLOCK_BYTES = 2**16
_BEYOND_ASCII = bytes(range(0x80, 0x100))
# A score this small, or a lead this small, means nothing. chardet alone would read cp1252's "naïve"
# as Baltic, so cp1252, by far the commonest code page, wins a near tie.
_NOISE = 0.015
# Text with this many bytes beyond ASCII scores well in its right encoding.
_AMPLE_BYTES = 100


def detect_encoding(stream: IO[bytes]) -> str:
    sample = _lines_beyond_ascii(stream)
    if _is_mostly_utf8(sample):  # chardet rules UTF-8 out at one bad byte, which costs only its row
        return "utf-8"
    import chardet

    guesses = chardet.detect_all(sample, True, prefer_superset=True, compat_names=False)
    best = max(
        guesses, key=lambda g: g["confidence"] + (_NOISE if g["encoding"] == "cp1252" else 0)
    )
    if best["encoding"] is None:
        # One bad unit makes chardet take UTF-16 for binary, so the standard library names that.
        return json.detect_encoding(sample).removesuffix("-sig")
    if best["confidence"] < _NOISE and _count_beyond_ascii(sample) > _AMPLE_BYTES:
        raise DataprepError(
            "the file is not text, or its encoding can't be told. Name that with --encoding, or "
            "save it as UTF-8."
        )
    return codecs.lookup(best["encoding"]).name.removesuffix("-sig")


def _count_beyond_ascii(text: bytes) -> int:
    return len(text) - len(text.translate(None, _BEYOND_ASCII))


def _lines_beyond_ascii(stream: IO[bytes]) -> bytes:
    """The first lines with a byte beyond ASCII, or with the zero bytes of UTF-16."""
    sample = b""
    while len(sample) < _BLOCK_BYTES and (block := stream.read(_BLOCK_BYTES)):
        if b"\0" in block:
            sample += block
        elif not block.isascii():
            sample += b"".join(line for line in block.splitlines(True) if not line.isascii())
    return sample


def _is_mostly_utf8(text: bytes) -> bool:
    """Korean and Chinese code pages form valid UTF-8 by chance about a third of the time."""
    bad_bytes = len(text) - len(text.decode(errors="ignore").encode())
    good_bytes = _count_beyond_ascii(text) - bad_bytes
    return good_bytes >= 3 * (bad_bytes + text.count(0))
