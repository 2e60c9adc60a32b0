"""What `preflight` returns. It is apart from `preflight.py`, which imports torch."""

from dataclasses import dataclass, field

from dataprep.memory.cards import GIB
from dataprep.planning.shapes import BatchShape


@dataclass
class Preflight:
    """What `dataprep.preflight` found. Prints as text.

    Attributes:
        peak_bytes: The most memory in use, with the weights; None if it wasn't measured.
        batches: The shapes that ran.
        problems: A sentence for each mistake, with its remedy.
    """

    peak_bytes: int | None = None
    batches: list[BatchShape] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not self.problems

    def __str__(self) -> str:
        ran = "No batch ran."
        if self.peak_bytes is not None:
            shapes = ", ".join(map(str, self.batches))
            ran = f"Peak of {self.peak_bytes / GIB:.2f} GiB over {shapes}."
        return "\n".join([ran, *(self.problems or ["No problem found."])])
