"""What `preflight` returns. It is apart from `preflight.py`, which imports torch."""

from dataclasses import dataclass, field

from dataprep.memory.cards import GIB
from dataprep.planning.shapes import BatchShape


@dataclass
class Preflight:
    """What `dataprep.preflight` found. Prints as text.

    Attributes:
        peak_bytes: The most memory in use, with the weights; None if it wasn't measured. For a
            split model, that of the fullest device.
        peaks_by_device: The same for each device, by its name.
        batches: The shapes that ran.
        problems: A sentence for each mistake, with its remedy.
    """

    peak_bytes: int | None = None
    batches: list[BatchShape] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    peaks_by_device: dict[str, int] = field(default_factory=dict)

    @property
    def ok(self) -> bool:
        return not self.problems

    def __str__(self) -> str:
        ran = "No batch ran."
        if self.batches:
            peaks = (
                f"{size / GIB:.2f} GiB on {name}" for name, size in self.peaks_by_device.items()
            )
            ran = f"Peak of {' and '.join(peaks)} over {', '.join(map(str, self.batches))}."
        return "\n".join([ran, *(self.problems or ["No problem found."])])
