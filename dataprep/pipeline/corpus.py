"""All of a build's sources, opened, as one row of inputs."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from dataprep.core.arrays import Strings
from dataprep.core.wording import counted
from dataprep.curation.exclusion import LEAST_LETTERS, is_long_enough
from dataprep.errors import DataprepError
from dataprep.pipeline.spec import SourceSpec
from dataprep.sources.chunks import OpenedInput, PlacedChunk
from dataprep.sources.inputs import Use
from dataprep.sources.open import Source, open_inputs
from dataprep.sources.prompts import open_prompts
from dataprep.sources.streams import InputFile

# However short a row is, it takes as long to build as so many bytes of ordinary rows.
_LEAST_ROW_BYTES = 128


@dataclass
class TestPrompts:
    """What --exclude names: each prompt that can be used with its place, and the user's files."""

    places: dict[str, str] = field(default_factory=dict)
    paths: list[Path] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass
class Corpus:
    """`sources[i]` was opened for `specs[i]`."""

    specs: Sequence[SourceSpec]
    sources: list[Source]
    excluded: TestPrompts
    # What the passes over the data have found to warn of.
    remarks: list[str] = field(default_factory=list)

    @cached_property
    def files(self) -> list[InputFile]:
        return [file for source in self.sources for file in source.files]

    @cached_property
    def inputs(self) -> list[OpenedInput]:
        return [opened for source in self.sources for opened in source.inputs]

    @cached_property
    def source_of(self) -> list[int]:
        """For each input, the index of its source."""
        return [index for index, source in enumerate(self.sources) for _ in source.files]

    @property
    def paths(self) -> list[Path]:
        return [path for source in self.sources for path in source.paths] + self.excluded.paths

    @property
    def warnings(self) -> list[str]:
        found = [text for source in self.sources for text in source.warnings]
        return [*found, *self.excluded.warnings, *self.remarks]

    @cached_property
    def size(self) -> int:
        return sum(source.size for source in self.sources)

    @cached_property
    def text_bytes(self) -> int:
        return sum(file.text_bytes for file in self.files)

    @property
    def work_bytes(self) -> int:
        """As `text_bytes`, where a very short row counts for as much as it takes to build."""
        return max(
            self.text_bytes, _LEAST_ROW_BYTES * sum(file.guessed_lines for file in self.files)
        )

    def redacted(self, sentence: str) -> str:
        """A sentence of ours that may quote the data, without what any source redacts."""
        if not (kinds := {kind for spec in self.specs for kind in spec.reading.redact or ()}):
            return sentence
        from dataprep.curation.rewriting.redact import Redact

        return Redact(tuple(kinds)).in_sentence(sentence)

    def chunks(self) -> Iterator[PlacedChunk]:
        inputs = size = 0
        for source in self.sources:
            for index, chunk, bytes_read in source.chunks():
                yield PlacedChunk(inputs + index, chunk, size + bytes_read)
            inputs, size = inputs + len(source.files), size + source.size


@contextmanager
def open_corpus(specs: Sequence[SourceSpec], excluded: Sequence[Any], use: Use) -> Iterator[Corpus]:
    with ExitStack() as stack:
        sources = [
            stack.enter_context(
                open_inputs(
                    s.inputs, s.reading, "validation" if s.is_validation else use, s.val_file
                )
            )
            for s in specs
        ]
        prompts = TestPrompts()
        for test_set in excluded:
            with open_prompts(test_set, specs[0].reading) as source:
                _add_prompts(source, prompts)
        yield Corpus(specs, sources, prompts)


def _add_prompts(source: Source, prompts: TestPrompts) -> None:
    used, unused = 0, dict[str, list[str]]()
    short = f"too short to tell, with under {LEAST_LETTERS} letters"
    for _, chunk, _ in source.chunks():
        rows = chunk.read()
        read = rows.is_live.nonzero()[0]
        texts: Strings = rows.turns.texts.take(rows.turns.first_prompts[read])
        found = zip(read.tolist(), texts.decoded, is_long_enough(texts), strict=True)
        for row, text, is_long in found:
            used += is_long
            if is_long:
                prompts.places.setdefault(text, rows.place(row))
            else:
                unused.setdefault(short, []).append(rows.place(row))
        for row, rejection in rows.rejected.items():
            unused.setdefault(f"unreadable ({rejection.reason})", []).append(rows.place(row))
    warnings = [
        f"--exclude leaves {counted(len(places), 'prompt')} unused as {why}, from {places[0]}."
        for why, places in list(unused.items())[:3]
    ]
    if not used and short not in unused:
        cause = warnings[0] if warnings else "--exclude has no rows."
        raise DataprepError(f"{source.files[0].name}: {cause} Check that file.")
    prompts.warnings += warnings
    prompts.paths += source.paths
