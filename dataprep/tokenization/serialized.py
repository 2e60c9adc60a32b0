"""Edit a tokenizer.json as text, in the layout that `tokenizers` saves: parsing Qwen's to change
it would take 100 MB. A file laid out otherwise stays as it is, and is only slower."""


def with_joined_merges(data: bytes) -> bytes:
    """Each merge as "a b", the older spelling of ["a", "b"], where that means the same. Qwen's
    then loads a third faster, and peaks 100 MB lower."""
    head, mark, merges = data.rpartition(b'"merges": [')
    between = b'",\n        "'
    joined = merges.replace(between, b" ").replace(b"\n      [\n        ", b"")
    joined = joined.replace(b"\n      ]", b"").replace(b"\n    ]\n  }", b"]}")
    is_same = joined.count(b" ") == merges.count(between) and b'"#version' not in joined
    return head + mark + joined if mark and is_same else data


def without_nfc(data: bytes) -> bytes:
    """Where that is the only normalizer. For text that is known to be composed already."""
    return data.replace(
        b'\n  "normalizer": {\n    "type": "NFC"\n  }', b'\n  "normalizer": null', 1
    )
