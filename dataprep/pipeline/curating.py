"""Choose a job's curation steps, and run the passes that some of them need over the whole input."""

from collections import deque
from collections.abc import Callable, Iterator

from dataprep.curation.duplicates import find_duplicates
from dataprep.curation.hashing import Hashes
from dataprep.curation.sampling import HoldOut
from dataprep.curation.steps import Step
from dataprep.pipeline import task
from dataprep.pipeline.job import Job
from dataprep.sources.chunks import Chunk


def plan_steps(job: Job) -> Callable[[int], tuple[Step, ...]]:
    """A function from a chunk's index to its steps, in the order that they run."""
    duplicates = find_duplicates(_row_hashes(job)) if job.content.dedupe else None

    def steps_of(index: int) -> Iterator[Step]:
        if duplicates is not None:
            yield duplicates[index]
        if job.content.val_size:
            yield HoldOut(job.content.val_size)

    return lambda index: tuple(steps_of(index))


def _row_hashes(job: Job) -> list[Hashes]:
    positions: deque[int] = deque()

    def chunks() -> Iterator[Chunk]:
        for _, chunk, bytes_read in job.source.chunks():
            positions.append(bytes_read)
            yield chunk

    hashes, rows, total = [], 0, job.source.size
    for part in job.runner.map(task.hash_chunk, chunks()):
        hashes.append(part)
        rows += len(part)
        job.progress("Finding duplicates", positions.popleft(), total, rows)
    return hashes
