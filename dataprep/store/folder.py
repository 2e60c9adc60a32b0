"""A prepared folder: its manifest, the paths of its files, and the check that they are whole."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from dataprep.core.aliases import PathLike
from dataprep.errors import DataprepError
from dataprep.options import BatchOptions
from dataprep.store.files import checksum
from dataprep.store.manifest import Manifest, ledger_name, shard_name
from dataprep.store.shards import ShardReader


@dataclass(frozen=True)
class PreparedFolder:
    """A manifest with the folder that it describes. `open` also checks that the files are there."""

    path: Path
    manifest: Manifest

    @classmethod
    def open(cls, path: PathLike) -> "PreparedFolder":
        path = Path(path).expanduser()
        folder = cls(path.absolute(), Manifest.read(path))
        for fault in folder.faults(by_content=False):
            raise DataprepError(f"{path}: {fault}. Run the build again to mend the folder.")
        return folder

    @property
    def ledger_parts(self) -> list[Path]:
        return [self.path / ledger_name(chunk) for chunk in range(len(self.manifest.chunks))]

    def with_batching(self, batching: BatchOptions) -> "PreparedFolder":
        return replace(self, manifest=replace(self.manifest, batching=batching))

    def check_split(self, split: str) -> None:
        if split not in self.manifest.splits:
            raise DataprepError(
                f"{self.path} has no split {split!r}, only {' and '.join(self.manifest.splits)}. "
                "A validation split comes from --val-size."
            )

    def shard_reader(self, split: str) -> ShardReader:
        # The manifest names the shards. A glob would also find the cache files that trl writes.
        chunks = enumerate(self.manifest.chunks)
        counts = {index: chunk[split] for index, chunk in chunks if chunk.get(split)}
        paths = [self.path / shard_name(split, index) for index in counts]
        return ShardReader(paths, list(counts.values()))

    def faults(self, by_content: bool) -> Iterator[str]:
        """A line for each file that is missing or has changed. `by_content` compares hashes too."""
        for name, expected in self.manifest.files.items():
            path = self.path / name
            if not path.is_file():
                yield f"{name} is missing"
            elif (size := path.stat().st_size) != expected["bytes"]:
                yield f"{name} has {size:,} bytes, not {expected['bytes']:,}"
            elif by_content and checksum(path) != expected:
                yield f"{name} is damaged: its hash differs"
