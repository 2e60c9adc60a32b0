"""All that encoding needs to know, in a form that workers use without importing transformers."""

from dataclasses import dataclass, field
from pathlib import Path

from dataprep.options import EncodeOptions


@dataclass(frozen=True)
class TokenizerFacts:
    """What transformers says about a tokenizer and its model. Kept in the manifest."""

    name: str
    # Of the serialized tokenizer, which decides the ids; and of the vocabulary alone, which
    # decides whether a model can read them.
    fingerprint: str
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
    is_default: bool = False
    template_name: str = ""
    templates: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class EncodingSpec:
    """`options` has its task and lengths filled in. `date` is the one that templates print."""

    tokenizer_file: Path
    facts: TokenizerFacts
    options: EncodeOptions
    date: str
    use_fast_path: bool = True
    keeps_whitespace: bool = False

    @property
    def max_len(self) -> int:
        assert self.options.max_len is not None
        return self.options.max_len
