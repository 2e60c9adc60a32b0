"""Find the rows that repeat an earlier row exactly."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from dataprep.core.ragged import Mask
from dataprep.core.reasons import Reason
from dataprep.curation.hashing import Hashes
from dataprep.curation.step import CorpusStep, Decisions, SourceFacts, Survey
from dataprep.options.declarations import ContentOptions

_DUPLICATE = Reason.of_step(
    "--dedupe", "duplicate", "an exact duplicate of an earlier row", "--dedupe asks for that."
)


def make_step(options: ContentOptions, sources: Sequence[SourceFacts]) -> CorpusStep | None:
    return Dedupe() if options.dedupe else None


class Dedupe(CorpusStep):
    name = "--dedupe"

    def decide(self, survey: Survey, measures: Iterable[Any]) -> Decisions:
        ranked, is_repeat = survey.ranked, np.empty(len(survey.hashes), bool)
        is_repeat[ranked] = find_duplicates(survey.hashes[ranked], survey.is_live[ranked])
        return Decisions(self.name, _DUPLICATE, is_repeat)


def find_duplicates(hashes: Hashes, is_live: Mask) -> Mask:
    # Finding each hash's first row takes four times the memory of a sort, so that is done only
    # for the hashes that recur.
    ordered = np.sort(hashes)
    recurring = ordered[1:][ordered[1:] == ordered[:-1]]
    is_repeat = np.zeros(len(hashes), bool)
    if len(recurring):
        found = recurring.take(np.searchsorted(recurring, hashes), mode="clip") == hashes
        rows = np.flatnonzero(found & is_live)
        is_repeat[rows] = True
        is_repeat[rows[np.unique(hashes[rows], return_index=True)[1]]] = False
    return is_repeat
