"""Arrow shards, laid out so that `datasets.load_from_disk` opens the folder in place."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from dataprep.core.ragged import Ints, Ragged
from dataprep.store.files import Checksum, atomic_file, fingerprint, write_json

_TYPES = {"input_ids": "int32", "labels": "int32", "attention_mask": "int8"}
_SCHEMA = pa.schema({name: pa.list_(pa.type_for_alias(kind)) for name, kind in _TYPES.items()})


def as_arrow(rows: Ragged) -> pa.ListArray:
    return pa.ListArray.from_arrays(rows.offsets.astype(np.int32), rows.values)


def write_shard(path: Path, input_ids: Ragged, labels: Ragged) -> Checksum:
    mask = input_ids._replace(values=np.ones(len(input_ids.values), np.int8))
    batch = pa.record_batch([as_arrow(rows) for rows in (input_ids, labels, mask)], schema=_SCHEMA)
    with atomic_file(path, durable=False) as file, pa.ipc.new_stream(file, _SCHEMA) as stream:
        stream.write_batch(batch)
    return file.checksum


def write_index(folder: Path, shards: Mapping[str, Mapping[str, Checksum]]) -> dict[str, Checksum]:
    """Write the JSON files that tell `datasets` which shards each split has."""
    files: dict[str, Any] = {}
    for split, checksums in shards.items():
        files[f"{split}/dataset_info.json"] = {}
        files[f"{split}/state.json"] = {
            "_data_files": [{"filename": Path(name).name} for name in checksums],
            "_fingerprint": fingerprint(checksums),
            "_format_columns": None,
            "_format_kwargs": {},
            "_format_type": None,
            "_output_all_columns": False,
            "_split": split,
        }
    files["dataset_dict.json"] = {"splits": list(shards)}
    return {name: write_json(folder / name, value) for name, value in files.items()}


class ShardReader:
    """A split's examples as views into its memory-mapped shards."""

    def __init__(self, paths: Sequence[Path], counts: Sequence[int]) -> None:
        self._paths = paths
        self._starts = [0, *accumulate(counts)]
        self._open: dict[int, tuple[Ragged, Ragged]] = {}

    def __getstate__(self) -> dict[str, Any]:
        """Leave the mapped shards out of a pickle, so that a DataLoader's worker maps its own."""
        return {**vars(self), "_open": {}}

    def path_of(self, index: int) -> Path:
        return self._paths[bisect_right(self._starts, index) - 1]

    def example(self, index: int) -> tuple[Ints, Ints]:
        shard = bisect_right(self._starts, index) - 1
        if shard not in self._open:
            # The file is closed once it is mapped, since a process may hold only about 1,000 open.
            with pa.memory_map(str(self._paths[shard])) as file:
                batch = pa.ipc.open_stream(file.read_buffer()).read_next_batch()
            input_ids, labels = (
                Ragged(batch[name].values.to_numpy(), batch[name].offsets.to_numpy())
                for name in ("input_ids", "labels")
            )
            self._open[shard] = input_ids, labels
        input_ids, labels = self._open[shard]
        return input_ids.row(index - self._starts[shard]), labels.row(index - self._starts[shard])
