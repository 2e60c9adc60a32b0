"""One pass over the inputs: open them, load the tokenizer, and run every chunk."""

import datetime
import json
import tempfile
from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from dataprep import __version__
from dataprep.core.aliases import Progress
from dataprep.core.codes import SPLITS
from dataprep.core.model_config import DEFAULT_MODEL
from dataprep.core.ragged import Ints
from dataprep.core.tokenizer_facts import TokenizerFacts
from dataprep.core.tokenizer_process import loader_process
from dataprep.core.wording import counted
from dataprep.errors import DataprepError, Interrupted
from dataprep.options import EncodeOptions, ReadOptions, RunOptions
from dataprep.pipeline import task
from dataprep.pipeline.executors import Runner, open_runner
from dataprep.pipeline.task import Receipt, Task
from dataprep.sources import chunks
from dataprep.sources.open import Dataset, open_dataset
from dataprep.store import files
from dataprep.store.manifest import TOKENIZER_FOLDER, Manifest, ledger_name
from dataprep.store.workspace import Workspace
from dataprep.tokenization import loading
from dataprep.tokenization.spec import EncodingSpec

_NONE = np.empty(0, np.int64)
# Text shrinks about this much in an archive.
_COMPRESSION_RATIO = 4


@dataclass(frozen=True, kw_only=True)
class Request:
    inputs: Any
    reading: ReadOptions
    encoding: EncodeOptions
    running: RunOptions
    # A tokenizer object to use, in the place of the one that `encoding` names.
    tokenizer: Any = None
    executor: Executor | None = None
    progress: Progress = field(default=lambda stage, done, total, rows: None)


def no_usable_row(names: list[str], read: int, trouble: str | None) -> DataprepError:
    if not read:
        return DataprepError(f"{', '.join(names[:3])}: no rows. Check that the export finished.")
    return DataprepError(
        f"There is no usable row among {counted(read, 'row')}. {trouble}. "
        "Mend the rows, or check the options that name their columns and limit their length."
    )


@contextmanager
def open_job(request: Request, may_be_done: bool = False) -> Iterator["Job"]:
    """`may_be_done` says that the job's identity could be all that is wanted of it."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="dataprep-")))
        load = partial(loading.load_tokenizer, request.encoding, folder, request.tokenizer)
        request.progress("Loading the tokenizer", 0, 0, 0)
        loader = stack.enter_context(loader_process())
        loaded = loader.submit(load) if loader else None
        dataset = stack.enter_context(open_dataset(request.inputs, request.reading))
        is_packed = any(file.compression for file in dataset.files)
        tasks = 1 + dataset.size * (_COMPRESSION_RATIO if is_packed else 1) // (
            2 * chunks.CHUNK_BYTES
        )
        runner = stack.enter_context(open_runner(request.running, request.executor, tasks))
        stack.callback(task.forget_encoder)
        stamps = _stamps(dataset)
        checksums = [files.checksum(file.path) for file in dataset.files]
        if loaded and not may_be_done:
            dataset.look_ahead(until=loaded.done)
        facts = loaded.result() if loaded else load()
        if loader:
            loader.shutdown(wait=False, kill_workers=True)
        yield Job(request, dataset, runner, facts, folder, checksums, stamps)


def _stamps(dataset: Dataset) -> list[tuple[int, int]]:
    return [(s.st_size, s.st_mtime_ns) for s in (file.path.stat() for file in dataset.files)]


@dataclass
class Job:
    request: Request
    dataset: Dataset
    runner: Runner
    facts: TokenizerFacts
    tokenizer_folder: Path
    checksums: list[files.Checksum]
    stamps: list[tuple[int, int]]
    resumed_chunks: int = 0

    @cached_property
    def options(self) -> EncodeOptions:
        return loading.resolve(self.request.encoding, self.facts)

    @cached_property
    def identity(self) -> dict[str, str]:
        """Fingerprints of all that decides the stored rows. Options at their defaults are left
        out, so that a release with one option more still finds a folder up to date."""
        options = {**self.request.reading.changed(), **self.options.changed()}
        facts = self.facts
        tokenizer = facts.fingerprint, facts.templates, facts.special_tokens, facts.target_wrap
        parts = {"input": self.checksums, "options": options, "tokenizer": tokenizer}
        return {name: files.fingerprint(part) for name, part in parts.items()}

    @property
    def workspace_name(self) -> str:
        """Finished chunks are of use only if they would come out byte for byte the same."""
        names = [file.name for file in self.dataset.files]
        # By its code, since installs from a clone may differ under one version number.
        code = [files.checksum(path) for path in sorted(Path(__file__).parents[1].rglob("*.py"))]
        how = code, chunks.CHUNK_BYTES, self.request.running.engine
        return files.fingerprint([self.identity, names, how])

    def run(self, workspace: Workspace, write_shards: bool) -> Manifest:
        """Run the chunks that have no receipt yet, and describe the result."""
        saved = {
            f"{TOKENIZER_FOLDER}/{path.relative_to(self.tokenizer_folder).as_posix()}": path
            for path in sorted(self.tokenizer_folder.rglob("*"))
            if path.is_file()
        }
        stored = {}
        for name, path in saved.items():
            (workspace.data / name).parent.mkdir(exist_ok=True)
            stored[name] = files.write_bytes(workspace.data / name, path.read_bytes())
        date_file = workspace.receipts / "date"
        if not date_file.exists():  # a build that resumes tomorrow keeps its date
            files.write_bytes(date_file, str(datetime.date.today()).encode())
        spec = EncodingSpec(
            workspace.data / TOKENIZER_FOLDER / "tokenizer.json",
            self.facts,
            self.options,
            date_file.read_text(),
            use_fast_path=self.request.running.engine != "reference",
            keeps_whitespace=self.request.reading.keep_whitespace,
        )
        sources, receipts = self._run_chunks(workspace, spec, write_shards)
        self.runner.stop()
        for file, before, now in zip(
            self.dataset.files, self.stamps, _stamps(self.dataset), strict=True
        ):
            if before != now:
                raise DataprepError(f"{file.name} changed while it was read. Run this again.")
        return self._manifest(spec, sources, receipts, stored)

    def _duplicates(self) -> list[Ints]:
        """For each chunk, its rows that an earlier row equals."""
        positions: deque[int] = deque()

        def all_chunks() -> Iterator[chunks.Chunk]:
            for _, chunk, position in self.dataset.chunks():
                positions.append(position)
                yield chunk

        parts, rows, total = [np.empty(0, np.uint64)], 0, self.dataset.size
        for part in self.runner.map(task.hash_rows, all_chunks()):
            parts.append(part)
            rows += len(part)
            self.request.progress("Finding duplicates", positions.popleft(), total, rows)
        hashes = np.concatenate(parts)
        is_repeat = hashes != 0
        is_repeat[np.unique(hashes, return_index=True)[1]] = False
        edges = np.cumsum([len(part) for part in parts])[1:-1]
        return [np.flatnonzero(own) for own in np.split(is_repeat, edges)]

    def _run_chunks(
        self, workspace: Workspace, spec: EncodingSpec, write_shards: bool
    ) -> tuple[list[int], list[Receipt]]:
        duplicates = self._duplicates() if self.options.dedupe else None
        sources: list[int] = []
        receipts: dict[int, Receipt] = {}
        flying: deque[tuple[int, int]] = deque()

        def tasks() -> Iterator[Task]:
            for index, (source, chunk, position) in enumerate(self.dataset.chunks()):
                sources.append(source)
                receipt_file = workspace.receipts / f"{index:06d}.json"
                if receipt := _finished(receipt_file, workspace.data):
                    receipts[index] = receipt
                    self.resumed_chunks += 1
                    continue
                flying.append((index, position))
                own = _NONE if duplicates is None else duplicates[index]
                yield Task(index, chunk, spec, workspace.data, receipt_file, write_shards, own)

        rows, total = 0, self.dataset.size
        self.request.progress("Tokenizing", 0, total, 0)
        try:
            with files.settling() as settle:
                for receipt in self.runner.map(task.run, tasks()):
                    index, position = flying.popleft()
                    receipts[index] = receipt
                    for name in receipt["files"].keys() - {ledger_name(index)}:
                        settle(workspace.data / name)
                    rows += sum(receipt["outcomes"].values())
                    self.request.progress("Tokenizing", position, total, rows)
        except FileNotFoundError as error:
            raise Interrupted(
                f"A worker can't find {error.filename}. On a cluster, the input and the output "
                "must have the same paths on every machine."
            ) from None
        return sources, [receipts[index] for index in range(len(sources))]

    def _manifest(
        self,
        spec: EncodingSpec,
        sources: list[int],
        receipts: list[Receipt],
        stored: dict[str, files.Checksum],
    ) -> Manifest:
        outcomes: Counter[str] = Counter()
        source_rows: Counter[int] = Counter()
        for source, receipt in zip(sources, receipts, strict=True):
            outcomes.update(receipt["outcomes"])
            source_rows[source] += sum(receipt["outcomes"].values())
            stored |= receipt["files"]
        kept = outcomes["kept"] + outcomes["truncated"]
        if not kept:
            trouble = next((r["trouble"] for r in receipts if r["trouble"]), None)
            raise no_usable_row(
                [file.name for file in self.dataset.files], outcomes.total(), trouble
            )
        if not any("train" in receipt["examples"] for receipt in receipts):
            raise DataprepError(
                "Every row fell to validation, as rows with one first user message go together. "
                "Lower --val-size, or add rows."
            )
        facts = asdict(self.facts)
        prints_date = any("strftime_now" in text for text in facts.pop("templates").values())
        inputs = [
            {
                "name": source.name,
                "format": source.format,
                "columns": source.columns.describe(),
                "unit": source.unit,
                "shares_lines": source.shares_lines,
                "rows": source_rows[index],
                **self.checksums[index],
            }
            for index, source in enumerate(self.dataset.sources)
        ]
        return Manifest(
            version=__version__,
            identity=self.identity,
            reading=asdict(self.request.reading),
            encoding=asdict(self.options),
            batching={},
            date=spec.date if prints_date else None,
            tokenizer=facts,
            highest_id=max(receipt["highest_id"] for receipt in receipts),
            inputs=inputs,
            engine={
                "name": receipts[0]["engine"],
                "reference_rows": sum(receipt["reference_rows"] for receipt in receipts),
                "redone_chunks": sum(receipt["redone"] for receipt in receipts),
            },
            warnings=self._warnings(receipts),
            rows={"read": outcomes.total(), **outcomes, "kept": kept},
            chunks=[receipt["examples"] for receipt in receipts],
            files=stored,
        )

    def _warnings(self, receipts: list[Receipt]) -> list[str]:
        warnings = [*self.dataset.warnings, *receipts[0]["warnings"]]
        if self.facts.is_default and self.facts.name == loading.BYTES:
            warnings.append(
                f"The default tokenizer ({DEFAULT_MODEL}) can't be downloaded, so these "
                "are byte counts. Name your model's folder with --model."
            )
        if redone := sum(receipt["redone"] for receipt in receipts):
            warnings.append(
                f"The fast path differed from the reference in {counted(redone, 'chunk')}, which "
                "the reference then redid. To have it do all rows, add --engine reference."
            )
        held_out, train = (sum(r["examples"].get(s, 0) for r in receipts) for s in SPLITS[::-1])
        expected = self.options.val_size * (held_out + train)
        if expected and (
            not held_out or abs(held_out - expected) > 4 * expected**0.5 + expected / 4
        ):
            warnings.append(
                f"{counted(held_out, 'row')} fell to validation, where --val-size asks for about "
                f"{expected:,.0f}. Rows with the same first user message go to one side: if many "
                "share one, remove it; if the rows are few, raise --val-size."
            )
        longest = max(self.options.max_len or 0, self.options.max_target_len or 0)
        if (limit := self.facts.position_limit) and longest > limit and not self.facts.is_default:
            warnings.append(
                f"The model has {limit:,} positions, fewer than the limit of {longest:,}. It "
                f"can't train on a longer row: build with --max-len {limit} to be sure of none."
            )
        return warnings


def _finished(receipt_file: Path, folder: Path) -> Receipt | None:
    try:
        receipt: Receipt = json.loads(receipt_file.read_bytes())
        whole = (files.checksum(folder / name) == own for name, own in receipt["files"].items())
        return receipt if all(whole) else None
    except (OSError, ValueError):
        return None
