"""Plan a mix. Shares are of trained tokens, so the rows are tokenized once more to count those."""

import numpy as np

from dataprep.curation.corpus.mix import Mix, copies_for, targets
from dataprep.errors import DataprepError
from dataprep.pipeline.survey import StepsOf, Surveyor
from dataprep.support.wording import percent
from dataprep.tokenization.spec import TokenizationSpec

# A worker holds a chunk's rows with all their copies, at 9 bytes a token.
_MOST_TOKENS_IN_CHUNK = 2**26
_MANY_REPEATS = 4
_TOLERANCE = 0.01


def with_mix(
    steps_of: StepsOf, surveyor: Surveyor, tokenization: TokenizationSpec
) -> tuple[StepsOf, list[int]]:
    """The steps with the mix at their end, and the trained tokens that each source has before it.
    Without shares there is no mix, and nothing is counted."""
    corpus = surveyor.corpus
    if all(spec.share is None for spec in corpus.specs):
        return steps_of, []
    survey = surveyor.survey("Counting tokens for the shares", steps_of, tokenization=tokenization)
    rows, source_of = survey.rows, survey.by_row(corpus.source_of)
    tokens, copies = rows.trained_tokens * ~rows.in_validation, np.ones(len(source_of), np.int32)
    members = [np.flatnonzero((source_of == i) & (tokens > 0)) for i in range(len(corpus.specs))]
    available = [int(tokens[own].sum(dtype=np.int64)) for own in members]
    wanted = targets([spec.share for spec in corpus.specs], available)
    for spec, own, size, target in zip(corpus.specs, members, available, wanted, strict=True):
        if spec.share and not size:
            raise DataprepError(
                f"{spec.name}: no training row is left to fill its share. To see why, audit this "
                "source alone."
            )
        if size:
            copies[own] = copies_for(tokens[own], rows.hashes[own], target)
        if target > _MANY_REPEATS * size:
            corpus.remarks.append(
                f"{spec.name} is repeated {target / size:,.1f} times to fill its share, so the "
                "model may learn it by heart. If that isn't meant, lower its share."
            )
    stored = survey.by_chunk(rows.stored_tokens.astype(np.int64) * copies)
    for chunk in (i for i, part in enumerate(stored) if part.sum() > _MOST_TOKENS_IN_CHUNK):
        index = source_of[survey.edges[chunk]]
        raise DataprepError(
            f"{corpus.specs[index].name} would be repeated {wanted[index] / available[index]:,.0f} "
            "times to fill its share, which is too many to store. Lower its share."
        )
    achieved = np.bincount(source_of, tokens * copies.astype(float), len(corpus.specs))
    for spec, share in zip(corpus.specs, achieved / max(achieved.sum(), 1), strict=True):
        if spec.share and abs(share - spec.share) > _TOLERANCE:
            corpus.remarks.append(
                f"{spec.name} has {percent(share)} of the trained tokens, not "
                f"{percent(spec.share)}: the rows are too few to come nearer."
            )
    mixes = list(map(Mix, survey.by_chunk(copies)))
    return lambda chunk, input: (*steps_of(chunk, input), mixes[chunk]), available
