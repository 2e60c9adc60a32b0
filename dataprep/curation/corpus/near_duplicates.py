"""Find the rows that are nearly the same as an earlier one, among millions."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import IO

import numpy as np

from dataprep.core.ragged import Ints, Mask
from dataprep.core.reasons import Reason
from dataprep.core.rows import NO_ROW, Rows
from dataprep.curation.corpus.minhash import WORDS, Signatures, are_alike, sign
from dataprep.curation.step import CorpusStep, Decisions, SourceFacts, Survey
from dataprep.options.declarations import ContentOptions

_NEAR_DUPLICATE = Reason.of_step(
    "--near-duplicates",
    "near-duplicate",
    "a near-duplicate of an earlier row",
    "A higher --similarity keeps more.",
)
# One group of near-duplicates that is this large gets a warning.
_HUGE_GROUP_SHARE, _HUGE_GROUP_ROWS = 0.1, 20
_PAIRS_AT_ONCE = 2**13
# A band's keys are sorted in parts of about this many, which bounds the memory.
_KEYS_AT_ONCE = 2**19


def make_step(options: ContentOptions, sources: Sequence[SourceFacts]) -> CorpusStep | None:
    return NearDuplicates(options.similarity) if options.near_duplicates else None


@dataclass
class NearDuplicates(CorpusStep):
    similarity: float
    name = "--near-duplicates"

    def measure(self, rows: Rows) -> Signatures:
        return sign(rows, self.similarity)

    def decide(self, survey: Survey, measures: Iterable[Signatures]) -> Decisions:
        compared = survey.ranked
        compared = compared[survey.is_live[compared]]
        originals = np.full(len(survey.hashes), NO_ROW, np.int32)
        with NearDuplicateIndex() as index:
            for signatures in measures:
                index.add(signatures)
            originals[compared] = index.originals(compared, self.similarity)
        is_repeat = originals != NO_ROW
        firsts, sizes = np.unique(originals[is_repeat], return_counts=True)
        if sizes.max(initial=0) >= max(_HUGE_GROUP_SHARE * len(compared), _HUGE_GROUP_ROWS):
            [place] = survey.places(firsts[[sizes.argmax()]])
            survey.warnings.append(
                f"--near-duplicates drops {sizes.max():,} rows as copies of {place}. If they only "
                "share their instructions, move those into a system message, or raise --similarity."
            )
        return Decisions(self.name, _NEAR_DUPLICATE, is_repeat, originals[is_repeat])


class NearDuplicateIndex(ExitStack):
    """Holds 88 bytes a row in memory. The bands wait in temporary files, and are read in turn."""

    def __init__(self) -> None:
        super().__init__()
        self._bands: list[IO[bytes]] = []
        self._bits = bytearray()
        self.callback(self._bits.clear)

    def add(self, signatures: Signatures) -> None:
        columns = signatures.bands.T
        self._bands = self._bands or [self.enter_context(tempfile.TemporaryFile()) for _ in columns]  # noqa: SIM115
        for file, column in zip(self._bands, columns, strict=True):
            file.write(column.tobytes())
        self._bits += signatures.bits.tobytes()

    def originals(self, ranked: Ints, threshold: float) -> Ints:
        """`ranked` are the rows to compare, in the order in which they count as earlier. For each,
        the kept row that it repeats, or `NO_ROW` if it is kept."""
        originals = np.arange(len(ranked), dtype=np.int32)
        places = originals.copy()
        # A row stays if it resembles only dropped rows. Spared rows are then compared again.
        while len(places) > 1:
            earliest = self._earliest_alike(ranked[places], threshold)
            spared = self._break_chains(earliest, ranked[places], threshold)
            originals[places], places = places[earliest], places[spared]
        while not np.array_equal(originals, further := originals[originals]):
            originals = further
        return np.where(
            originals < np.arange(len(ranked), dtype=np.int32), ranked[originals], NO_ROW
        )

    def _break_chains(self, earliest: Ints, rows: Ints, threshold: float) -> list[int]:
        """Point each row whose earliest is dropped at the kept row instead, or at itself if it
        isn't like that. Returns the latter."""
        spared = []
        chained = np.flatnonzero(earliest[earliest] != earliest)
        guesses = earliest[earliest[chained]]
        found = self._are_alike(rows[chained], rows[guesses], threshold)
        for row, guess, is_alike in zip(
            chained.tolist(), guesses.tolist(), found.tolist(), strict=True
        ):
            if (kept := earliest[earliest[row]]) != guess:
                is_alike = self._are_alike(rows[[row]], rows[[kept]], threshold)[0]
            earliest[row] = kept if is_alike else row
            if not is_alike:
                spared.append(row)
        return spared

    def _are_alike(self, first: Ints, second: Ints, threshold: float) -> Mask:
        bits = np.frombuffer(self._bits, np.uint64).reshape(-1, WORDS)
        found = np.empty(len(first), bool)
        for start in range(0, len(first), _PAIRS_AT_ONCE):
            part = slice(start, start + _PAIRS_AT_ONCE)
            found[part] = are_alike(
                bits.take(first[part], 0), bits.take(second[part], 0), threshold
            )
        return found

    def _earliest_alike(self, ranked: Ints, threshold: float) -> Ints:
        earliest = np.arange(len(ranked), dtype=np.int32)
        for file in self._bands:
            file.seek(0)
            keys = np.frombuffer(file.read(), np.uint32)
            for later, earlier in _candidates(keys[ranked]):
                is_new = earlier < earliest[later]
                later, earlier = later[is_new], earlier[is_new]
                alike = self._are_alike(ranked[later], ranked[earlier], threshold)
                earliest[later[alike]] = earlier[alike]
        return earliest


def _candidates(keys: Ints) -> Iterator[tuple[Ints, Ints]]:
    """Among equal keys, each is paired with the first and with the one before it. All pairs would
    take time that grows with the square of the rows."""
    count = 1 + len(keys) // _KEYS_AT_ONCE
    parts = (keys % count).astype(np.uint16)
    for rows in (np.flatnonzero(parts == part) for part in range(count)):
        ordered = keys[rows].astype(np.uint64) << np.uint64(32) | rows.view(np.uint64)
        ordered.sort()
        places, values = ordered.astype(np.int32), (ordered >> np.uint64(32)).astype(np.uint32)
        later = np.flatnonzero(values[1:] == values[:-1]) + 1
        opens_a_run = np.diff(later, prepend=-1) > 1
        firsts = np.maximum.accumulate(np.where(opens_a_run, later - 1, 0))
        others = later[~opens_a_run]
        yield places[later], places[firsts]
        yield places[others], places[others - 1]
