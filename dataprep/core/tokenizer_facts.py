"""What the stages need to know about a tokenizer, without importing transformers."""

from dataclasses import dataclass, field
from typing import Any

import xxhash


@dataclass(frozen=True)
class TokenizerFacts:
    """What transformers says about a tokenizer and its model. The manifest keeps all of it
    but `templates`."""

    name: str
    # A hash of tokenizer.json, which decides the ids.
    fingerprint: str
    # A hash of the vocabulary alone, which decides whether a model can read the ids.
    vocabulary_fingerprint: str
    vocabulary_size: int
    special_tokens: dict[str, str]
    pad_id: int
    eos_id: int | None
    unk_id: int | None
    # The ids that the tokenizer puts before and after a source, and a target.
    source_wrap: list[list[int]]
    target_wrap: list[list[int]]
    is_seq2seq: bool
    decoder_start_id: int | None
    position_limit: int | None
    model: str | None = None
    model_type: str | None = None
    # Whether the user named neither a model nor a tokenizer.
    is_default: bool = False
    # Completes "the chat template …" in errors: "of NAME", or a file's path.
    template_name: str = ""
    # The end token that dataprep appends, where the template writes none after the last answer.
    added_end_token: str | None = None
    # The ids at which the model's generation stops, if its config says.
    stop_ids: list[int] = field(default_factory=list)
    templates: dict[str, str] = field(default_factory=dict)


def padding_id(tokenizer: Any) -> int:
    """The pad token's id, or else another: any will do, since padding is masked by position."""
    ids = (getattr(tokenizer, f"{kind}_token_id", None) for kind in ("pad", "eos", "unk"))
    return int(next((id_ for id_ in ids if id_ is not None), 0))


def vocabulary_fingerprint(tokenizer: Any) -> str:
    """A hash of the vocabulary. Added tokens are left out, so that adding a pad token keeps it."""
    vocabulary = tokenizer.backend_tokenizer.get_vocab(with_added_tokens=False)
    in_order = sorted(vocabulary, key=vocabulary.__getitem__)
    return xxhash.xxh3_128_hexdigest("\0".join(in_order).encode())
