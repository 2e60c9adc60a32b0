"""A pass over the whole input, for the steps that must see every row before they choose any."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dataprep.core.ragged import Ints, Mask
from dataprep.curation.corpus.minhash import Signatures, sign
from dataprep.curation.corpus.near_duplicates import NearDuplicateIndex
from dataprep.curation.corpus.split import Openings
from dataprep.curation.hashing import Hashes, hash_rows
from dataprep.curation.step import Step
from dataprep.pipeline.corpus import Corpus
from dataprep.pipeline.task import encoder_for
from dataprep.pipeline.workers import Runner
from dataprep.sources.chunks import Chunk
from dataprep.support.aliases import Progress
from dataprep.tokenization.spec import TokenizationSpec

# From a chunk's index, and that of its input, to its steps in the order that they run.
StepsOf = Callable[[int, int], tuple[Step, ...]]

# Choosing among so many rows takes the driver more memory than idle workers should hold beside it.
_MANY_ROWS = 2_000_000


class RowFacts(NamedTuple):
    """Each field has an entry for every row, after the steps."""

    hashes: Hashes
    is_live: Mask
    # Whether it is live, and just as it was read.
    is_settled: Mask
    in_validation: Mask
    lines: Ints
    # These two are 0 unless the rows were tokenized.
    trained_tokens: Ints
    stored_tokens: Ints


@dataclass(frozen=True)
class Survey:
    rows: RowFacts
    # How many rows each input has. The rows of chunk i are those from edges[i] to edges[i + 1].
    input_rows: Ints
    edges: Ints
    # None unless they were asked for.
    openings: Openings | None

    def by_row(self, of_inputs: list[int] | list[bool]) -> np.ndarray:
        """A value for each input, given to each of its rows."""
        values = np.array(of_inputs)
        values = values if values.dtype == bool else values.astype(np.int32)
        return np.repeat(values, self.input_rows)

    def input_of(self, rows: Ints) -> Ints:
        return np.asarray(np.searchsorted(np.cumsum(self.input_rows), rows, "right"))

    def by_chunk(self, values: np.ndarray) -> list[np.ndarray]:
        return np.split(values, self.edges[1:-1])


@dataclass(frozen=True)
class _Task:
    chunk: Chunk
    steps: tuple[Step, ...]
    similarity: float | None
    tokenization: TokenizationSpec | None
    finds_openings: bool


def _run(task: _Task) -> tuple[RowFacts, Signatures | None, Openings | None, list[int]]:
    rows = read = task.chunk.read()
    for step in task.steps:
        rows = step(rows)
    trained: Ints = np.zeros(len(rows), np.int8)
    stored = trained
    if task.tokenization:
        encoded = encoder_for(task.tokenization).encode(rows)
        lengths = np.maximum(encoded.input_ids.lengths, encoded.labels.lengths)
        stored = np.bincount(encoded.input_rows, lengths, len(rows)).astype(np.int32)
        trained = encoded.trained_tokens()
    lines = np.array(rows.lines, np.uint32)
    hashes, is_settled = hash_rows(rows)[0], rows.is_live & (rows.notes == read.notes)
    if rows.turns is not read.turns:  # joining the parts of a message leaves no note
        is_settled &= hashes == hash_rows(read)[0]
    facts = RowFacts(hashes, rows.is_live, is_settled, rows.in_validation, lines, trained, stored)
    signatures = sign(rows, task.similarity) if task.similarity else None
    openings = Openings.of(rows) if task.finds_openings else None
    return facts, signatures, openings, [count for _, count in rows.files]


@dataclass(frozen=True)
class Surveyor:
    corpus: Corpus
    runner: Runner
    progress: Progress

    def survey(
        self,
        title: str,
        steps_of: StepsOf,
        signing: tuple[NearDuplicateIndex, float] | None = None,
        tokenization: TokenizationSpec | None = None,
        finds_openings: bool = False,
    ) -> Survey:
        """`signing` is an index that gets every row's signature, and the similarity it is for."""
        in_flight: deque[tuple[int, int]] = deque()
        input_rows, parts, rows = np.zeros(len(self.corpus.files), np.int64), [], 0

        def tasks() -> Iterator[_Task]:
            for index, (input_index, chunk, bytes_read) in enumerate(self.corpus.chunks()):
                in_flight.append((input_index, bytes_read))
                steps, similarity = steps_of(index, input_index), signing and signing[1]
                yield _Task(chunk, steps, similarity, tokenization, finds_openings)

        all_openings = []
        for facts, signatures, openings, counts in self.runner.map(_run, tasks()):
            first_input, bytes_read = in_flight.popleft()
            input_rows[first_input : first_input + len(counts)] += counts
            parts.append(facts)
            if openings:
                all_openings.append(openings)
            if signing and signatures:
                signing[0].add(signatures)
            rows += len(facts.hashes)
            self.progress(title, bytes_read, self.corpus.size, rows)
        if rows > _MANY_ROWS:
            self.runner.renew_workers()
        edges = np.cumsum([0, *(len(part.hashes) for part in parts)])
        columns = (
            zip(*parts, strict=True) if parts else [[np.empty(0, bool)]] * len(RowFacts._fields)
        )
        joined = None
        if all_openings:
            joined = Openings(*map(np.concatenate, zip(*all_openings, strict=True)))
        return Survey(RowFacts(*map(np.concatenate, columns)), input_rows, edges, joined)
