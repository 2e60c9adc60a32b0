"""Give freed memory back to the system. Parsing a tokenizer takes three times the memory that it
keeps, and glibc would hold on to the rest: 200 MB a worker with Qwen's."""

import ctypes
import sys


def release_freed_memory() -> None:
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
