"""Why a row took the slow lane: its own rendering by Jinja, or `tokenizers` for its ids."""

RARE = "few rows have its structure"
NO_LAYOUT = "the chat template does more than fill in its texts"
REFUSED = "the chat template can't take it"
CHANGED_TEXT = "it spells a special token, or the tokenizer changes its text"
NO_ENGINE = "this tokenizer has no fast engine"
ASKED_FOR = "--engine reference"
FAILED_CHECK = "the fast path failed its check"
