"""The ledger: a record of every input row, one Parquet part a chunk. See docs/format.md."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dataprep.core.codes import Outcome
from dataprep.core.ragged import Ints
from dataprep.store.files import Checksum, atomic_file

OUTCOMES = [outcome.name.lower() for outcome in Outcome]
SCHEMA = pa.schema(
    {
        "file": pa.string(),
        "line": pa.int64(),
        "last_line": pa.int64(),
        "outcome": pa.string(),
        "reason": pa.string(),
        "reason_code": pa.string(),
        "remedy": pa.string(),
        "notes": pa.int32(),
        "length": pa.int32(),
        "answer_length": pa.int32(),
        "answer_chars": pa.int32(),
        "answer_bytes": pa.int32(),
        "unknown_tokens": pa.int32(),
        "row_hash": pa.uint64(),
        "prompt_hash": pa.uint64(),
        "split": pa.string(),
        "stored_lengths": pa.list_(pa.int32()),
        "stored_label_lengths": pa.list_(pa.int32()),
        "preview": pa.string(),
        "changes": pa.string(),
    }
)


def write_part(path: Path, columns: Mapping[str, Any]) -> Checksum:
    table = pa.table({name: columns[name] for name in SCHEMA.names}, schema=SCHEMA)
    repetitive = ["file", "outcome", "reason", "reason_code", "remedy", "split"]
    with atomic_file(path, durable=False) as file:
        pq.write_table(
            table, file, compression="lz4", use_dictionary=repetitive, write_statistics=False
        )
    return file.checksum


def stored_lengths(parts: Sequence[Path], splits: Sequence[str]) -> dict[str, tuple[Ints, Ints]]:
    """For each split, the lengths of its examples' input_ids and labels, in stored order."""
    names = ["stored_lengths", "stored_label_lengths"]
    found: dict[str, list[list[np.ndarray]]] = {split: [[], []] for split in splits}
    for path in parts:
        with pq.ParquetFile(path) as file:
            table = file.read(["split", *names], use_threads=False)
        for split, sides in found.items():
            of_split = table.filter(pc.equal(table["split"], split)) if len(splits) > 1 else table
            for side, name in zip(sides, names, strict=True):
                # `to_numpy` would import pandas where it is installed, which takes 0.3 s.
                side.append(np.from_dlpack(of_split[name].combine_chunks().flatten()))
    return {split: (np.concatenate(a), np.concatenate(b)) for split, (a, b) in found.items()}
