"""A replay of PyTorch's CUDA caching allocator, with its default settings."""

from bisect import bisect_left, insort
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from dataprep.planning.shapes import ceil_div

_MIB = 2**20


class Peaks(NamedTuple):
    """Bytes, as `torch.cuda` would report them."""

    allocated: int
    reserved: int
    out_of_memory: bool


@dataclass(slots=True, eq=False)
class _Block:
    """A piece of a segment, linked to its neighbours in that segment."""

    address: int
    size: int
    is_small: bool
    is_free: bool = True
    before: "_Block | None" = None
    after: "_Block | None" = None


# A free block as (size, address, block), so that a pool is bisected with no slow key function.
_Entry = tuple[int, int, _Block]


def _round_up(size: int, multiple: int) -> int:
    return ceil_div(size, multiple) * multiple


class _Allocator:
    """Serves each request from the smallest free block, with a pool each for small and large."""

    def __init__(self, capacity: int | None) -> None:
        self.allocated = self.reserved = self._next_address = 0
        self._capacity = capacity
        self._pools: dict[bool, list[_Entry]] = {True: [], False: []}

    def allocate(self, size: int) -> _Block | None:
        size = _round_up(size, 512)
        pool = self._pools[size <= _MIB]
        best = bisect_left(pool, (size,))
        block = pool.pop(best)[2] if best < len(pool) else self._new_segment(size)
        if block is None:
            return None
        spare = block.size - size
        if spare >= 512 if block.is_small else spare > _MIB:
            rest = _Block(block.address + size, spare, block.is_small, True, block, block.after)
            if block.after:
                block.after.before = rest
            block.size, block.after = size, rest
            insort(pool, (spare, rest.address, rest))
        block.is_free = False
        self.allocated += block.size
        return block

    def _new_segment(self, request: int) -> _Block | None:
        size = 20 * _MIB if _MIB < request < 10 * _MIB else _round_up(request, 2 * _MIB)
        if self._capacity is not None and self.reserved + size > self._capacity:
            for pool in self._pools.values():  # give back the segments that are wholly free
                self.reserved -= sum(b.size for *_, b in pool if not (b.before or b.after))
                pool[:] = [entry for entry in pool if entry[2].before or entry[2].after]
            if self.reserved + size > self._capacity:
                return None
        self.reserved += size
        self._next_address += size
        return _Block(self._next_address - size, size, request <= _MIB)

    def free(self, block: _Block) -> None:
        self.allocated -= block.size
        pool, block.is_free = self._pools[block.is_small], True
        if (before := block.before) and before.is_free:
            del pool[bisect_left(pool, (before.size, before.address))]
            block.address, block.before = before.address, before.before
            block.size += before.size
            if block.before:
                block.before.after = block
        if (after := block.after) and after.is_free:
            del pool[bisect_left(pool, (after.size, after.address))]
            block.size, block.after = block.size + after.size, after.after
            if block.after:
                block.after.before = block
        insort(pool, (block.size, block.address, block))


def replay(events: Iterable[tuple[int, int]], start: int = 0, capacity: int | None = None) -> Peaks:
    """Each event is (block id, bytes) to allocate, or (block id, a negative number) to free. The
    peak of allocated bytes is taken from event `start` on."""
    allocator = _Allocator(capacity)
    live: dict[int, _Block] = {}
    allocated = reserved = 0
    for index, (block_id, size) in enumerate(events):
        if size < 0:
            allocator.free(live.pop(block_id))
        elif size:
            block = allocator.allocate(size)
            if block is None:
                return Peaks(allocated, reserved, True)
            live[block_id] = block
            if allocator.reserved > reserved:
                reserved = allocator.reserved
            if allocator.allocated > allocated and index >= start:
                allocated = allocator.allocated
    return Peaks(allocated, reserved, False)
