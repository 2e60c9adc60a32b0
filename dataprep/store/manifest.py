"""The manifest, which is written last and so says that a folder is whole."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from dataprep.core.codes import SPLITS
from dataprep.core.wording import first_line, rejection_alarm
from dataprep.errors import DataprepError
from dataprep.store.files import Checksum, checksum, write_json
from dataprep.store.shards import ShardReader

FORMAT = 1
NAME = "manifest.json"
TOKENIZER_FOLDER = "tokenizer"
_MAKER = "dataprep"


def ledger_name(chunk: int) -> str:
    return f"ledger/{chunk:06d}.parquet"


def shard_name(split: str, chunk: int) -> str:
    return f"{split}/{chunk:06d}.arrow"


def work_folder(folder: Path) -> Path:
    """Where a folder is built."""
    return folder.with_name(folder.name + ".partial")


@dataclass(kw_only=True)
class Manifest:
    """docs/format.md describes each field. A field added later needs a default."""

    format: int = FORMAT
    made_by: str = _MAKER
    version: str
    identity: dict[str, str]
    reading: dict[str, Any]
    encoding: dict[str, Any]
    batching: dict[str, Any]
    date: str | None
    tokenizer: dict[str, Any]
    highest_id: int
    inputs: list[dict[str, Any]]
    engine: dict[str, Any]
    warnings: list[str]
    rows: dict[str, int]
    # For each chunk, its examples in each split.
    chunks: list[dict[str, int]]
    files: dict[str, Checksum]

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        try:
            stored = json.loads((folder / NAME).read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            if work_folder(folder.resolve()).is_dir():
                cause = "its build is unfinished. Run the same build again to finish it."
            elif folder.exists():
                cause = f"not a prepared folder: it has no {NAME}. Make one with dataprep build."
            else:
                cause = "no such folder. Check the path, or make it with dataprep build."
            raise DataprepError(f"{folder}: {cause}") from None
        except (OSError, ValueError) as error:
            raise _damaged(folder, first_line(error)) from None
        if not isinstance(stored, dict) or stored.get("made_by") != _MAKER:
            raise DataprepError(f"{folder}: dataprep didn't write this. Check the path.")
        try:
            if stored["format"] > FORMAT:
                raise DataprepError(
                    f"{folder}: its format is {stored['format']}, and this dataprep reads up to "
                    f"{FORMAT}. Upgrade dataprep."
                )
            return cls(**{f.name: stored[f.name] for f in fields(cls) if f.name in stored})
        except (KeyError, TypeError) as error:
            raise _damaged(folder, first_line(error)) from None

    def write(self, folder: Path) -> None:
        write_json(folder / NAME, asdict(self))

    @property
    def is_seq2seq(self) -> bool:
        return bool(self.encoding["task"] == "seq2seq")

    @property
    def examples(self) -> dict[str, int]:
        return {split: sum(chunk.get(split, 0) for chunk in self.chunks) for split in SPLITS}

    @property
    def splits(self) -> list[str]:
        return [split for split, count in self.examples.items() if count]

    @property
    def all_warnings(self) -> list[str]:
        return [*self.warnings, *rejection_alarm(self.rows["rejected"], self.rows["read"])]

    def ledger_parts(self, folder: Path) -> list[Path]:
        return [folder / ledger_name(chunk) for chunk in range(len(self.chunks))]

    def shard_reader(self, folder: Path, split: str) -> ShardReader:
        # Never by a glob: trl writes its cache files beside the shards.
        counts = {i: chunk[split] for i, chunk in enumerate(self.chunks) if chunk.get(split)}
        return ShardReader([folder / shard_name(split, i) for i in counts], list(counts.values()))

    def faults(self, folder: Path, by_content: bool) -> Iterator[str]:
        """Each file that is missing, or whose size or, if asked, content has changed."""
        for name, expected in self.files.items():
            path = folder / name
            if not path.is_file():
                yield f"{name} is missing"
            elif (size := path.stat().st_size) != expected["bytes"]:
                yield f"{name} has {size:,} bytes, not {expected['bytes']:,}"
            elif by_content and checksum(path) != expected:
                yield f"{name} is damaged: its hash differs"


def is_ours(folder: Path) -> bool:
    """Whether dataprep wrote a folder, even if its manifest is now cut short."""
    try:
        with (folder / NAME).open("rb") as file:
            return f'"made_by": "{_MAKER}"'.encode() in file.read(200)
    except OSError:
        return False


def _damaged(folder: Path, cause: str) -> DataprepError:
    return DataprepError(f"{folder}: {NAME} is damaged ({cause}). Build again with --overwrite.")
