"""Tell a file's text encoding from its bytes."""

import codecs
import json
from typing import IO

_BLOCK_BYTES = 2**16
_BEYOND_ASCII = bytes(range(0x80, 0x100))


def detect_encoding(stream: IO[bytes]) -> str:
    sample = _lines_beyond_ascii(stream)
    if _is_mostly_utf8(sample):  # chardet rules UTF-8 out at one bad byte, which costs only its row
        return "utf-8"
    import chardet

    found = chardet.detect(sample, prefer_superset=True, compat_names=False)["encoding"]
    # One bad unit makes chardet take UTF-16 for binary, so the standard library names that.
    return codecs.lookup(found or json.detect_encoding(sample)).name.removesuffix("-sig")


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
    good_bytes = len(text) - len(text.translate(None, _BEYOND_ASCII)) - bad_bytes
    return good_bytes >= 3 * (bad_bytes + text.count(0))
