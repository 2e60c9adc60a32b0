"""Where one worker's time goes: python -m benchmarks.stages INPUT [TOKENIZER]"""

import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest.mock import patch

import dataprep
from dataprep.pipeline import stage, workers
from dataprep.pipeline.emit import Emit
from dataprep.pipeline.ledger_columns import RowStats
from dataprep.sources.chunks import Chunk
from dataprep.support.hub import DEFAULT_MODEL
from dataprep.tokenization.causal import CausalEncoder
from dataprep.tokenization.encoder import Encoder
from dataprep.tokenization.fast.grouping import Grouper

LEDGER = "hashes and checks for the ledger"
STAGES = {
    (stage, "encoder_for"): "load",
    (Chunk, "read"): "read",
    (Encoder, "encode"): "encode",
    (Grouper, "group"): "of which sorting by structure",
    (CausalEncoder, "_check_sample"): "of which the check",
    (Encoder, "run_engine"): "of which the engine",
    (stage, "hash_rows"): LEDGER,
    (RowStats, "of"): LEDGER,
    (Emit, "_write_shards"): "write shards, in a thread",
    (workers, "run_task"): "all tasks",
}


def main(path: str, tokenizer: str = DEFAULT_MODEL) -> None:
    spent: Counter[str] = Counter()

    def timed(title: str, function: Any) -> Any:
        def run(*arguments: Any) -> Any:
            started = time.perf_counter()
            result = function(*arguments)
            spent[title] += time.perf_counter() - started
            return result

        return run

    with ExitStack() as stack:
        for (owner, name), title in STAGES.items():
            stack.enter_context(patch.object(owner, name, timed(title, getattr(owner, name))))
        out = Path(stack.enter_context(tempfile.TemporaryDirectory()), "out")
        timed(
            "the build",
            lambda: dataprep.build(path, tokenizer=tokenizer, max_len=1536, workers=1, out=out),
        )()
    for title in (*dict.fromkeys(STAGES.values()), "the build"):
        print(f"{title:34} {spent[title]:5.1f} s")
    print(f"Bare engine: {Path(path).stat().st_size / 1e6 / spent['of which the engine']:.0f} MB/s")


if __name__ == "__main__":
    main(*sys.argv[1:])
