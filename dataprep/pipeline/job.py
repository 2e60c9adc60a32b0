"""Open what a pass over the data needs: the inputs, the tokenizer and the workers."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from dataprep.core.aliases import Progress
from dataprep.core.tokenizer_facts import TokenizerFacts
from dataprep.core.tokenizer_process import tokenizer_process
from dataprep.errors import DataprepError
from dataprep.options import ContentOptions
from dataprep.pipeline import task
from dataprep.pipeline.executors import Runner, open_runner
from dataprep.pipeline.spec import BuildSpec
from dataprep.sources import parts
from dataprep.sources.open import Source, open_inputs
from dataprep.sources.streams import InputFile
from dataprep.store import files
from dataprep.tokenization import loading

# Text shrinks about this much in an archive.
_COMPRESSION_RATIO = 4


@dataclass(frozen=True)
class Job:
    """A spec with its inputs, its tokenizer and its workers ready."""

    spec: BuildSpec
    progress: Progress
    source: Source
    runner: Runner
    facts: TokenizerFacts
    tokenizer_folder: Path
    # For each input file as it was opened: its hash, and its size and time of last change.
    checksums: list[files.Checksum]
    stamps: list[tuple[int, int]]

    @cached_property
    def content(self) -> ContentOptions:
        """The spec's content options, with the defaults that come from the model filled in."""
        return loading.with_model_defaults(self.spec.content, self.facts)

    def check_inputs_unchanged(self) -> None:
        for file, stamp in zip(self.source.files, self.stamps, strict=True):
            if _stamp(file) != stamp:
                raise DataprepError(f"{file.name} changed while it was read. Run this again.")


@contextmanager
def open_job(spec: BuildSpec, progress: Progress, look_ahead: bool = True) -> Iterator[Job]:
    """With `look_ahead`, the first chunks are found while the tokenizer loads."""
    [source_spec] = spec.sources
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="dataprep-")))
        load = partial(loading.load_tokenizer, spec.content, folder, spec.tokenizer)
        progress("Loading the tokenizer", 0, 0, 0)
        process = stack.enter_context(tokenizer_process())
        loading_facts = process.submit(load) if process else None
        source = stack.enter_context(open_inputs(source_spec.inputs, source_spec.reading))
        if spec.page:
            spec.page.check(source.paths)
        is_compressed = any(file.compression for file in source.files)
        text_bytes = source.size * (_COMPRESSION_RATIO if is_compressed else 1)
        # A worker is worth its start-up only if it gets two chunks or more.
        useful_workers = 1 + text_bytes // (2 * parts.CHUNK_BYTES)
        runner = stack.enter_context(open_runner(spec.running, spec.executor, useful_workers))
        stack.callback(task.forget_encoder)
        stamps = [_stamp(file) for file in source.files]
        checksums = [files.checksum(file.path) for file in source.files]
        if loading_facts and look_ahead:
            source.look_ahead(until=loading_facts.done)
        facts = loading_facts.result() if loading_facts else load()
        if process:
            process.shutdown(wait=False, kill_workers=True)
        yield Job(spec, progress, source, runner, facts, folder, checksums, stamps)


def _stamp(file: InputFile) -> tuple[int, int]:
    status = file.path.stat()
    return status.st_size, status.st_mtime_ns
