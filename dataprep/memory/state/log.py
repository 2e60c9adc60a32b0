"""A run's allocations and frees, in order."""

from dataprep.memory.trace import Category, TensorSize


class AllocationLog:
    """A block's id is its index in `sizes`. An event is a block's id, and 1 or -1."""

    def __init__(self) -> None:
        self.sizes: list[TensorSize] = []
        self.events: list[tuple[int, int]] = []

    def allocate(self, size: float | TensorSize, category: Category = "weights") -> int:
        block = size if isinstance(size, TensorSize) else TensorSize(size, category=category)
        self.sizes.append(block)
        self.events.append((len(self.sizes) - 1, 1))
        return len(self.sizes) - 1

    def free(self, *block_ids: int) -> None:
        self.events += [(block_id, -1) for block_id in block_ids]

    def free_all(self, block_ids: list[int]) -> None:
        """Also empties the list."""
        self.free(*block_ids)
        block_ids.clear()

    def bytes_of(self, block_ids: list[int]) -> float:
        """For blocks that don't grow with the batch."""
        return sum(self.sizes[block_id].bytes for block_id in block_ids)
