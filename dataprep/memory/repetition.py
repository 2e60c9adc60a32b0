"""Lengthen a trace by repeating one of its layers, which is far quicker than tracing them all."""

from dataclasses import replace

from dataprep.memory.trace import Event, TensorSize, Trace

_MARKERS = Event.ENTER, Event.REENTER, Event.RETURN
_OF_TENSORS = Event.ALLOCATE, Event.FREE, Event.GRADIENT_DONE
# A segment is what happens from one marker to the next, and is named by that marker and its stage.
Segment = tuple[Event, int]


def repeat_layer(trace: Trace, stage: int, extra: int) -> Trace | None:
    """The trace with `extra` more layers like the one at `stage`. None unless that layer allocates
    just what its two neighbours do, and frees nothing but theirs and its own."""
    segments: list[tuple[Segment, list[tuple[Event, int]]]] = []
    # For each tensor, the segment that allocates it, and how many that has allocated before.
    origins: dict[int, tuple[Event, int, int]] = {}
    allocated: dict[Segment, list[TensorSize]] = {}
    for kind, index in trace.events:
        if kind in _MARKERS:
            segments.append(((kind, index), []))
            continue
        segment, events = segments[-1]
        events.append((kind, index))
        if kind == Event.ALLOCATE:
            sizes = allocated.setdefault(segment, [])
            origins[index] = (*segment, len(sizes))
            sizes.append(trace.sizes[index])
    for marker in (Event.ENTER, Event.REENTER):
        before, own, after = (allocated.get((marker, stage + step)) for step in (-1, 0, 1))
        if not before == own == after:
            return None
    for (_, of), events in segments:
        owners = (origins[index][1] for kind, index in events if kind in _OF_TENSORS)
        if of == stage and any(abs(owner - stage) > 1 for owner in owners):
            return None

    def copies(old: int) -> range:
        """The stages that an old one becomes."""
        return range(old + extra * (old > stage), old + extra * (old >= stage) + 1)

    longer = replace(trace, stages=trace.stages + extra, sizes=[], events=[])
    indexes: dict[tuple[Event, int, int], int] = {}
    for (marker, old), events in segments:
        for new in reversed(copies(old)) if marker == Event.REENTER else copies(old):
            longer.events.append((marker, new))
            for kind, index in events:
                if kind not in _OF_TENSORS:
                    longer.events.append((kind, index))
                    continue
                phase, owner, place = origins[index]
                # A layer frees its neighbour's tensor. What the rest frees, it frees in every copy.
                for copy in [new + owner - old] if abs(owner - old) <= 1 else copies(owner):
                    if kind == Event.ALLOCATE:
                        indexes[phase, copy, place] = len(longer.sizes)
                        longer.sizes.append(trace.sizes[index])
                    longer.events.append((kind, indexes[phase, copy, place]))
    longer.weights = [
        weight._replace(stage=new)
        for old in dict.fromkeys(weight.stage for weight in trace.weights)
        for new in ([None] if old is None else copies(old))
        for weight in trace.weights
        if weight.stage == old
    ]
    return longer
