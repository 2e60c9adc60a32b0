"""All that a worker needs to tokenize a chunk, without importing transformers."""

from dataclasses import dataclass
from pathlib import Path

from dataprep.core.task import TASKS, Task
from dataprep.core.tokenizer_facts import TokenizerFacts
from dataprep.options.declarations import ContentOptions


@dataclass(frozen=True)
class TokenizationSpec:
    """`options` has its task and lengths filled in. `date` is the one that templates print."""

    tokenizer_file: Path
    facts: TokenizerFacts
    options: ContentOptions
    date: str
    use_fast_path: bool = True
    keeps_whitespace: bool = False

    @property
    def task(self) -> Task:
        return TASKS[self.options.task]

    @property
    def max_len(self) -> int:
        assert self.options.max_len is not None
        return self.options.max_len
