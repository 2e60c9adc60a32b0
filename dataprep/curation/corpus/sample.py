"""--sample: choose rows by their hashes, so that neither order nor workers matter."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dataprep.core.reasons import Reason
from dataprep.curation.hashing import lottery_tickets
from dataprep.curation.step import CorpusStep, Decisions, SourceFacts, Survey
from dataprep.options.declarations import ContentOptions
from dataprep.support.wording import counted

_NOT_SAMPLED = Reason.of_step("--sample", "not-sampled", "not in the --sample")


def make_step(options: ContentOptions, sources: Sequence[SourceFacts]) -> CorpusStep | None:
    return Sample(options.sample) if options.sample else None


@dataclass
class Sample(CorpusStep):
    size: int
    name = "--sample"

    def decide(self, survey: Survey, measures: Iterable[Any]) -> Decisions:
        is_dropped = survey.is_live & ~survey.in_validation
        rows = np.flatnonzero(is_dropped)
        if len(rows) < self.size:
            survey.warnings.append(
                f"--sample asks for {self.size:,}, and all {counted(len(rows), 'row')} are taken."
            )
        drawn = np.argsort(lottery_tickets(survey.hashes[rows], salt=1))[: self.size]
        is_dropped[rows[drawn]] = False
        return Decisions(self.name, _NOT_SAMPLED, is_dropped)
