"""Choose the curation steps: filter, clean, redact, exclude, remove duplicates, split, sample, mix.

The filter is part of reading. Steps that need the whole input get their rows from a survey.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from dataprep.core import reasons
from dataprep.core.arrays import Strings
from dataprep.core.ragged import Ints
from dataprep.core.rows import NO_ROW
from dataprep.curation.corpus.dedupe import find_duplicates
from dataprep.curation.corpus.near_duplicates import DropNearDuplicates, NearDuplicateIndex
from dataprep.curation.corpus.sample import beyond_sample
from dataprep.curation.corpus.split import HoldOut, split_rows
from dataprep.curation.row.exclude import Exclude, ExcludeShort, is_long_enough
from dataprep.curation.step import Drop, Rewriting, Settle, Step
from dataprep.options.declarations import ReadOptions, SelectionOptions
from dataprep.pipeline.corpus import Corpus
from dataprep.pipeline.survey import StepsOf, Survey, Surveyor
from dataprep.support.processes import release_freed_memory
from dataprep.support.wording import counted

# One group of near-duplicates that is this large gets a warning.
_HUGE_GROUP_SHARE, _HUGE_GROUP_ROWS = 0.1, 20


def plan_steps(surveyor: Surveyor, options: SelectionOptions, val_size: float = 0.0) -> StepsOf:
    """All steps but the mix."""
    corpus = surveyor.corpus
    by_input = list(_steps_by_input(corpus))
    is_split = bool(val_size) or any(source.has_validation_rows for source in corpus.sources)
    if not (options.dedupe or options.near_duplicates or options.sample or is_split):
        return lambda _, input: by_input[input]
    chosen: list[Sequence[Step]] = []
    with NearDuplicateIndex() as index:
        signing = (index, options.similarity) if options.near_duplicates else None
        survey = surveyor.survey(
            "Comparing the rows", lambda _, i: by_input[i], signing, finds_openings=is_split
        )
        release_freed_memory()
        for steps in _choose(survey, corpus, options, index, val_size):
            chosen.append(steps)
            release_freed_memory()
    settle = list(map(Settle.of, survey.by_chunk(survey.rows.is_settled)))
    return lambda chunk, input: (settle[chunk], *by_input[input], *(s[chunk] for s in chosen))


def _steps_by_input(corpus: Corpus) -> Iterator[tuple[Step, ...]]:
    """The steps that judge each row alone."""
    for spec, source in zip(corpus.specs, corpus.sources, strict=True):
        rewriting = list(_rewriting(spec.reading))
        excluding = list(_exclusions(corpus.excluded.places, spec.reading))
        for file in source.files:
            yield (*rewriting, *([] if file.is_validation else excluding))


def _may_be_drawn(corpus: Corpus, val_size: float) -> Iterator[bool]:
    """For each input, whether --val-size takes rows from it."""
    for spec, source in zip(corpus.specs, corpus.sources, strict=True):
        has_own = any(file.is_validation for file in source.files)
        if has_own and val_size:
            corpus.remarks.append(
                f"{spec.name} has validation rows of its own, so --val-size takes none from it."
            )
        for _ in source.files:
            yield not has_own


def _rewriting(options: ReadOptions) -> Iterator[Rewriting]:
    # Their libraries are imported only when they are needed.
    if options.clean:
        from dataprep.curation.row.clean import Clean

        yield Clean(options)
    if options.redact:
        from dataprep.curation.row.redact import Redact

        yield Redact(tuple(options.redact), options.system)


def _exclusions(places: dict[str, str], options: ReadOptions) -> Iterator[Step]:
    """The rows are cleaned and redacted by now, so the test prompts are sought in that form too."""
    places = dict(places)
    for step in _rewriting(options):
        for text, place in list(places.items()):
            places.setdefault(step.rewrite(text), place)
    texts, names = Strings.of(list(places)), list(places.values())
    is_long = is_long_enough(texts) if places else np.zeros(0, bool)
    if len(long := np.flatnonzero(is_long)):
        yield Exclude.of(texts.take(long), [names[index] for index in long])
    if len(short := np.flatnonzero(~is_long)):
        yield ExcludeShort.of({texts[index]: names[index] for index in short.tolist()})


def _choose(
    survey: Survey,
    corpus: Corpus,
    options: SelectionOptions,
    index: NearDuplicateIndex,
    val_size: float,
) -> Iterator[Sequence[Step]]:
    """Yield one list for each step. Its item i changes the chosen rows of chunk i."""
    hashes, is_live = survey.rows.hashes, survey.rows.is_live
    is_given = survey.rows.in_validation
    # The user's own validation rows count as earlier, so that their copies in training go.
    ranked = np.argsort(~is_given, kind="stable").astype(np.int32)

    def drop(name: str, reason: str, chosen: np.ndarray) -> list[Drop]:
        is_live[chosen] = False
        return [Drop.of(name, reason, part) for part in survey.by_chunk(chosen)]

    if options.dedupe:
        is_repeat = np.empty(len(hashes), bool)
        is_repeat[ranked] = find_duplicates(hashes[ranked], is_live[ranked])
        yield drop("--dedupe", reasons.DUPLICATE, is_repeat)
    if options.near_duplicates:
        originals, compared = np.full(len(hashes), NO_ROW, np.int32), ranked[is_live[ranked]]
        originals[compared] = index.originals(compared, options.similarity)
        index.close()
        is_live &= originals == NO_ROW
        corpus.remarks += _huge_group(survey, corpus, originals[compared])
        yield list(_near_duplicate_steps(survey, corpus, originals))
    if survey.openings:
        may_be_drawn = survey.by_row(list(_may_be_drawn(corpus, val_size)))
        split = split_rows(survey.openings, is_live, is_given, may_be_drawn, val_size)
        yield list(map(HoldOut.of, survey.by_chunk(split.in_validation)))
        if split.is_copy.any():
            yield drop("the split", reasons.IN_VALIDATION, split.is_copy)
    if options.sample:
        if (count := int((is_live & ~is_given).sum())) < options.sample:
            corpus.remarks.append(
                f"--sample asks for {options.sample:,}, and all {counted(count, 'row')} are taken."
            )
        yield drop(
            "--sample",
            reasons.NOT_SAMPLED,
            beyond_sample(hashes, is_live & ~is_given, options.sample),
        )


def _huge_group(survey: Survey, corpus: Corpus, originals: Ints) -> Iterator[str]:
    firsts, sizes = np.unique(originals[originals != NO_ROW], return_counts=True)
    if len(sizes) and sizes.max() >= max(_HUGE_GROUP_SHARE * len(originals), _HUGE_GROUP_ROWS):
        first = firsts[sizes.argmax()]
        opened = corpus.inputs[survey.input_of(first)]
        yield (
            f"--near-duplicates drops {sizes.max():,} rows as copies of {opened.name}, "
            f"{opened.unit} {survey.rows.lines[first]}. If they only share their instructions, "
            "move those into a system message, or raise --similarity."
        )


def _near_duplicate_steps(survey: Survey, corpus: Corpus, originals: Ints) -> Iterator[Step]:
    places = [f"{opened.name}, {opened.unit}" for opened in corpus.inputs]
    for of_chunk in survey.by_chunk(originals):
        repeats = np.flatnonzero(of_chunk != NO_ROW).astype(np.int32)
        inputs, lines = survey.input_of(of_chunk[repeats]), survey.rows.lines[of_chunk[repeats]]
        yield DropNearDuplicates(repeats, inputs.astype(np.int32), lines, places)
