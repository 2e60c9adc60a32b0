"""Meet each source's share of the trained tokens, by sampling down and repeating up."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from dataprep.core.ragged import Ints
from dataprep.core.reasons import Reason
from dataprep.curation.hashing import Hashes, lottery_tickets
from dataprep.curation.step import CorpusStep, Decisions, SourceFacts, Survey
from dataprep.errors import DataprepError
from dataprep.options.declarations import ContentOptions
from dataprep.support.wording import percent

_BEYOND_SHARE = Reason.of_step("shares", "beyond-share", "beyond its source's share")
# A worker holds a chunk's rows with all their copies, at 9 bytes a token.
_MOST_TOKENS_IN_CHUNK = 2**26
_MANY_REPEATS = 4
_TOLERANCE = 0.01


def make_step(options: ContentOptions, sources: Sequence[SourceFacts]) -> CorpusStep | None:
    return Mix(sources) if any(source.share for source in sources) else None


@dataclass
class Mix(CorpusStep):
    sources: Sequence[SourceFacts]
    name = "shares"
    needs_tokens = True

    def decide(self, survey: Survey, measures: Iterable[Any]) -> Decisions:
        source_of, tokens = survey.sources, survey.trained_tokens * ~survey.in_validation
        available = np.bincount(source_of, tokens, len(self.sources)).astype(np.int64).tolist()
        wanted = targets([source.share for source in self.sources], available)
        copies = np.ones(len(tokens), np.int32)
        for index, source in enumerate(self.sources):
            if source.share and not available[index]:
                raise DataprepError(
                    f"{source.name}: no training row is left to fill its share. To see why, audit "
                    "this source alone."
                )
            if not available[index]:
                continue
            own = np.flatnonzero((source_of == index) & (tokens > 0))
            copies[own] = copies_for(tokens[own], survey.hashes[own], wanted[index])
            if (repeats := wanted[index] / available[index]) > _MANY_REPEATS:
                survey.warnings.append(
                    f"{source.name} is repeated {repeats:,.1f} times to fill its share, so the "
                    "model may learn it by heart. If that isn't meant, lower its share."
                )

        for start, end in pairwise(survey.chunk_edges):
            stored = survey.stored_tokens[start:end].astype(np.int64) @ copies[start:end]
            if stored > _MOST_TOKENS_IN_CHUNK:
                index = source_of[start]
                raise DataprepError(
                    f"{self.sources[index].name} would be repeated "
                    f"{wanted[index] / available[index]:,.0f} times to fill its share, which is "
                    "too many to store. Lower its share."
                )
        achieved = np.bincount(source_of, tokens * copies.astype(float), len(self.sources))
        for source, share in zip(self.sources, achieved / max(achieved.sum(), 1), strict=True):
            if source.share and abs(share - source.share) > _TOLERANCE:
                survey.warnings.append(
                    f"{source.name} has {percent(share)} of the trained tokens, not "
                    f"{percent(source.share)}: the rows are too few to come nearer."
                )
        return Decisions(self.name, _BEYOND_SHARE, copies == 0, copies=copies)


def targets(shares: list[float | None], available: list[int]) -> list[float]:
    """The trained tokens that each source should give. The total stays the same, and sources with
    no share divide the rest by their sizes."""
    total = sum(available)
    rest = 1 - sum(share or 0 for share in shares)
    unshared = sum(size for share, size in zip(shares, available, strict=True) if share is None)
    return [
        total * (share if share is not None else rest * size / max(unshared, 1))
        for share, size in zip(shares, available, strict=True)
    ]


def copies_for(tokens: Ints, hashes: Hashes, target: float) -> Ints:
    """How often to store each row. No row is stored twice more than another."""
    times, rest = divmod(round(target), int(tokens.sum(dtype=np.int64)))
    copies = np.full(len(tokens), times, np.int32)
    waiting = np.argsort(lottery_tickets(hashes, salt=2))
    # Rows are taken in random order. After one that is too long, shorter ones fill the gap.
    while len(waiting := waiting[tokens[waiting] <= rest]):
        taken = waiting[np.cumsum(tokens[waiting], dtype=np.int64) <= rest]
        copies[taken] += 1
        rest, waiting = rest - int(tokens[taken].sum(dtype=np.int64)), waiting[len(taken) :]
    others = np.flatnonzero(copies == times)
    if len(others) and (2 * rest > tokens[others].min() or not copies.any()):
        copies[others[tokens[others].argmin()]] += 1
    return copies
