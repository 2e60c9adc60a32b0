"""Edit a tokenizer.json as text, since parsing Qwen's would take 100 MB. The edits expect the
indentation that `tokenizers` writes. Any other file is left as it is, and only loads slower."""


def with_joined_merges(data: bytes) -> bytes:
    """Write each merge as "a b", the older spelling of ["a", "b"], if no token holds a space.
    Qwen's tokenizer then loads a third faster, and peaks 100 MB lower."""
    head, mark, merges = data.rpartition(b'"merges": [')
    between = b'",\n        "'
    joined = merges.replace(between, b" ").replace(b"\n      [\n        ", b"")
    joined = joined.replace(b"\n      ]", b"").replace(b"\n    ]\n  }", b"]}")
    is_same = joined.count(b" ") == merges.count(between) and b'"#version' not in joined
    return head + mark + joined if mark and is_same else data


def without_nfc(data: bytes) -> bytes:
    """Remove NFC if it is the only normalizer. Use the result only on text that is in NFC."""
    return data.replace(
        b'\n  "normalizer": {\n    "type": "NFC"\n  }', b'\n  "normalizer": null', 1
    )
